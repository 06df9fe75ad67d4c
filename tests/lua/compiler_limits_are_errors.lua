local check = require "check"
local rejects = check.rejects

assert(load("local a" .. (", a"):rep(199)))
rejects("local a" .. (", a"):rep(200), "too many local variables (limit is 200) in main function")
rejects("f(" .. ("1, "):rep(300) .. "1)", "function or expression needs too many registers")

local outer, inner = {}, {}
for i = 1, 130 do outer[i], inner[i] = "a" .. i, "b" .. i end
rejects(("local %s return function() local %s return function() return %s + %s end end"):format(
  table.concat(outer, ","), table.concat(inner, ","), table.concat(outer, "+"), table.concat(inner, "+")),
  "too many upvalues (limit is 255)")

for _, nesting in ipairs {
  { "return ", "(", "1", ")" }, { "return ", "{", "", "}" }, { "", "do ", "", " end" }, { "return ", "- ", "1", "" },
  { "return ", "'a' .. ", "'a'", "" }, { "", "local function f() ", "", " end" }, { "", "if x then ", "", " end" },
} do
  local start, open, middle, close = table.unpack(nesting)
  assert(load(start .. open:rep(80) .. middle .. close:rep(80)))
  rejects(start .. open:rep(10000) .. middle .. close:rep(10000), "overflow")
end
