-- A direct call may run without a frame, and one through pcall never does. Both give the same.
local check = require "check"

local values = table.pack(
  0, 1, 2, -1, -3, 255, 256, math.maxinteger, math.mininteger,
  0.0, -0.0, 0.5, -2.5, 2.0, 2 ^ 52 + 1, -2 ^ 63, 2 ^ 63, math.huge, 0 / 0, "", "abc", "2", false, nil)

local functions = { string.byte, string.char, string.len, string.sub, utf8.char }
for name, member in pairs(math) do
  if type(member) == "function" and not name:find("random") then functions[#functions + 1] = member end
end

local callers = {
  function(f, a) return table.pack(f(a)) end,
  function(f, a, b) return table.pack(f(a, b)) end,
  function(f, a, b, c) return table.pack(f(a, b, c)) end,
}

local function compare(f, ...)
  local is_direct_ok, direct = pcall(callers[select("#", ...)], f, ...)
  local framed = table.pack(pcall(f, ...))
  check.equal(is_direct_ok, framed[1])
  if is_direct_ok then check.values(table.unpack(direct, 1, direct.n))(table.unpack(framed, 2, framed.n)) end
end

math.randomseed(3)
local function any() return values[math.random(values.n)] end
for _, f in ipairs(functions) do
  for i = 1, values.n do
    compare(f, values[i])
    compare(f, values[i], any())
    compare(f, any(), any(), values[i])
  end
end
for first = -5, 5 do
  compare(string.byte, "abc", first)
  compare(string.sub, "abc", first)
  for last = -5, 5 do
    compare(string.byte, "abc", first, last)
    compare(string.sub, "abc", first, last)
  end
end
