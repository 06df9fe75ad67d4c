local check = require "check"
local equal, log = check.equal, check.log()

local function watch(source, mask, hook, count)
  local co = coroutine.create(assert(load(source)))
  debug.sethook(co, hook, mask, count)
  assert(coroutine.resume(co))
  return log()
end

local function lines(source) return watch(source, "l", function(_, line) log(line) end) end
equal(lines "local a = 1\nif a > 1 then\na = 2\nelse\na = 3\nend\nreturn a", "1 2 5 7")
equal(lines "for i = 1, 2 do\nlocal a = i\nend", "1 2 1 2 1 3")
equal(lines "for i = 1, 3 do local a = i end", "1 1 1")
equal(lines "local function f()\nreturn 1\nend\nf()\nf()", "3 4 2 5 2")
equal(lines "return math.max(1,\n2)", "1 2 1")

equal(watch("local function g() math.abs(1) end local function f() return g() end f()", "cr", function(event)
  log(event .. ":" .. debug.getinfo(2, "S").what)
end), "call:main call:Lua tail call:Lua call:C return:C return:Lua return:main")

equal(watch("local function f(a, b) return b, a, 9 end f(7, 8)", "r", function()
  local info = debug.getinfo(2, "r")
  for i = 0, info.ntransfer - 1 do log((select(2, debug.getlocal(2, info.ftransfer + i)))) end
end), "8 7 9")

-- A count hook can stop a loop that makes no calls.
check.raises("out of time", watch, "while true do end", "", function() error "out of time" end, 100)

-- And recursion that has no loop. Any instruction may be the one at which it asks for more.
check.raises("out of time", watch, "local function f() return f() end f()", "", function() error "out of time" end, 100)
for count = 1, 40 do
  local calls, returns = 0, 0
  local function follow(event)
    if event == "return" then returns = returns + 1 elseif event == "call" then calls = calls + 1 end
  end
  watch([[
    local function sum(n, ...) if n == 0 then return select("#", ...), "end" end return sum(n - 1, n, ...) end
    local function outer() local size, word = sum(9) assert(size == 9 and word == "end") end
    for _ = 1, 3 do outer() end
  ]], "", function() debug.sethook(follow, "cr") end, count)
  assert(calls >= 8 and returns > calls and returns <= calls + 3, count)
end

local function hook() end
debug.sethook(hook, "lc", 50)
local installed, mask, count = debug.gethook()
debug.sethook()
check.values(installed, mask, count, debug.gethook())(hook, "cl", 50, nil)
