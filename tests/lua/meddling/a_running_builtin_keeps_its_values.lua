local check, meddle = require "check", require "meddle"

-- The subject of gsub is alive only as its argument.
local result = ("word "):rep(200):gsub("%a+", function()
  check.equal(debug.getlocal(2, 1), "(C temporary)")
  check.values(debug.setlocal(2, 1, nil))(nil)
  meddle.reuse_memory()
  return "x"
end, 2)
check.equal(result, "x x " .. ("word "):rep(198))

-- A hook may change the arguments of one that has not started, and the results of one that has ended.
local function changed_by_hook(mask, value)
  debug.sethook(function()
    local call = debug.getinfo(2, "fr")
    if call.func == math.abs then debug.setlocal(2, call.ftransfer, value) end
  end, mask)
  local absolute = math.abs(-1)
  debug.sethook()
  return absolute
end
check.equal(changed_by_hook("c", -5), 5)
check.equal(changed_by_hook("r", "changed"), "changed")

-- The function that runs the script cannot run it again.
local outermost = 1
while debug.getinfo(outermost + 1, "") do outermost = outermost + 1 end
for level = 2, outermost do
  local func = debug.getinfo(level, "f").func
  check.equal(pcall(func), false)
  for number = 1, 10 do check.equal(debug.setlocal(level, number, meddle.value()), nil) end
end
