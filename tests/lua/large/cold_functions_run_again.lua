-- Functions that have not run for long give back their words. None may notice.

local SOURCE = [[
local id, calls = ..., 0
return function(pause)
  calls = calls + 1
  local record = { id = id, text = "a constant that is too long to be interned, number %d" }
  if pause then coroutine.yield() end
  return (function(...) return record.id, record.text, calls, ... end)(%d)
end]]

local functions, calls, waiting = {}, {}, {}

local function check(i, id, text, count, constant)
  assert(id == i and constant == i and text:match("%d+$") == tostring(i))
  return count
end

local function call(i)
  calls[i] = calls[i] + 1
  assert(check(i, functions[i]()) == calls[i])
end

math.randomseed(20)
for i = 1, 20000 do
  functions[i], calls[i] = assert(load(SOURCE:format(i, i), "=number " .. i))(i), 0
  for _ = 1, math.random(0, 5) do call(i) end
  if i % 7 == 0 then call(math.random(i)) end
  if i % 100 == 0 then
    waiting[i], calls[i] = coroutine.create(functions[i]), calls[i] + 1
    assert(coroutine.resume(waiting[i], true))
  end
end

collectgarbage()
local cold = collectgarbage("count")
for i, coro in pairs(waiting) do
  assert(debug.traceback(coro):find("number " .. i .. ":5:", 1, true))
  check(i, select(2, assert(coroutine.resume(coro))))
end
for i = 1, #functions do call(i) end
collectgarbage()
assert(collectgarbage("count") > cold * 1.1, "no function had given anything back")
