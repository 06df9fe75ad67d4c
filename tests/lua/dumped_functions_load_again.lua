local check = require "check"
local values = check.values

local original = load([[
  local function twice(text) return text .. text end
  if ... then error("raised") end
  return twice("a\0"), 1, 1.0, -0.0, math.mininteger, ("long"):rep(20):len()
]], "=source")
for _, strip in ipairs { false, true } do
  values(load(string.dump(original, strip))())("a\0a\0", 1, 1.0, -0.0, math.mininteger, 80)
end
values(pcall(load(string.dump(original)), true))(false, "source:2: raised")
values(debug.getinfo(load(string.dump(original, true)), "S").short_src)("?")

-- Upvalues come back fresh, and the first one is the globals table.
local first, second = 1, 2
values(load(string.dump(function() return first, second end))())(_G, nil)

local dump = string.dump(original)
values(dump:sub(1, 5))("\27Lua\x54")
for length = 1, #dump - 1, 7 do
  local chunk, message = load(dump:sub(1, length))
  values(chunk, type(message))(nil, "string")
end
check.raises("unable to dump given function", string.dump, print)
