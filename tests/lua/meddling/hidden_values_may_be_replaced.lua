-- Whatever the debug library can replace under a running call, the call ends in results or an error.
local check, meddle = require "check", require "meddle"

local runner, visits, replaced, meddling = nil, 0, 0, nil

local function replace_locals(coro, level)
  for _, direction in ipairs { 1, -1 } do
    for number = direction, 30 * direction, direction do
      if math.random(3) > 1 and debug.setlocal(coro, level, number, meddle.value()) then
        replaced = replaced + 1
      end
    end
  end
end

local function replace_upvalues(value)
  if type(value) ~= "function" or debug.getinfo(value, "S").what ~= "C" then return end
  for number = 1, 4 do
    if math.random(2) == 1 then debug.setupvalue(value, number, meddle.value()) end
  end
end

local function call_hidden_functions(coro, level)
  local func = debug.getinfo(coro, level, "f").func
  if debug.getinfo(func, "S").what == "C" and func ~= require then pcall(func, meddle.values()) end
end

local function replace_upvalues_of_builtins(coro, level)
  replace_upvalues(debug.getinfo(coro, level, "f").func)
  for number = 1, 12 do replace_upvalues((select(2, debug.getlocal(coro, level, number)))) end
end

local function visit()
  visits = visits + 1
  -- A replaced counter can make a loop endless.
  if visits > 12 then error("enough") end
  coroutine.wrap(function()
    local level = 2
    while debug.getinfo(runner, level, "") do
      meddling(runner, level)
      level = level + 1
    end
  end)()
  meddle.reuse_memory()
end

math.randomseed(54)
for _, way in ipairs { replace_locals, replace_locals, call_hidden_functions, replace_upvalues_of_builtins } do
  for number, situation in ipairs(meddle.situations(visit)) do
    runner, visits, meddling = coroutine.create(situation), 0, way
    coroutine.resume(runner, 1, "two")
    debug.sethook(runner)
    assert(visits > 0, "situation " .. number .. " never called back")
    check.equal(coroutine.status(runner), "dead")
    check.contains(debug.traceback(runner), "stack traceback")
    coroutine.close(runner)
  end
end
assert(replaced > 100)
