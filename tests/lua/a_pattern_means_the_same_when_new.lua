-- A pattern that was not seen before is first compared by its leading bytes, and only then compiled
-- and kept. Neither that nor a full cache changes a result.
local check = require "check"

math.randomseed(54)
local function pick(pieces, most)
  local text = {}
  for i = 1, math.random(0, most) do text[i] = pieces[math.random(#pieces)] end
  return table.concat(text)
end

local function outcomes(subject, pattern, start)
  local results = {}
  local function note(ok, ...)
    results[#results + 1] = ok and table.concat({ ... }, ",", 1, ... and select("#", ...) or 0) or "error"
  end
  note(pcall(string.match, subject, pattern, start))
  note(pcall(string.gsub, subject, pattern, "<%0>"))
  note(pcall(function() return subject:gmatch(pattern:gsub("^%^", ""), start)() end))
  return table.concat(results, " ")
end

local pieces = { "a", "b", "ab", "%.", "%%", "]", "%]", "\0", ".", "%d", "*", "+", "-", "?", "$", "(", ")", "[", "%" }
for _ = 1, 400 do
  local anchor, body = pick({ "^" }, 1), pick({ "a", "ab", "%." }, 2) .. pick(pieces, 5)
  local subject, start = pick({ "a", "b", "ab", ".", "%", "]", "\0", "1" }, 8), math.random(-2, 4)
  if not body:find "^[*+?-]" then
    -- This prefix matches nothing, optionally, and hides the leading bytes.
    check.equal(outcomes(subject, anchor .. body, start), outcomes(subject, anchor .. "[b-a]?" .. body, start))
  end
end

local long = ("abcdefg "):rep(40)
check.equal((long .. "12"):match("^" .. long .. "(%d+)"), "12")
check.equal((long .. "12"):match("^" .. long .. "x(%d+)"), nil)
check.equal((("ab"):rep(50) .. "abc1"):find "abc%d", 101)
check.values(("ab"):gsub("abc%d", ""))("ab", 0)

for _ = 1, 2 do
  for i = 1, 40 do
    local count = 1000 + i
    check.equal(#("x"):rep(2000):match(("."):rep(count)), count)
  end
end
