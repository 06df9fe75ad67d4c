-- Work for a profiler to slow down. It prints its CPU time, which includes the interrupts that
-- sample it and leaves out the start of the tracer.
--
--     sampled.lua calls DEPTH     calls small functions under DEPTH frames of several functions
--     sampled.lua messages COUNT  passes a message to another process and back COUNT times
--     sampled.lua coroutines N    resumes N coroutines in turn, each for a little work
--     sampled.lua sqlite COUNT    runs COUNT queries, through a C module

local size = tonumber(arg[2])
local work = {}

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local ping, pong

function ping(depth)
  if depth > 1 then return (pong(depth - 1)) end
  for _ = 1, 200000 do fib(10) end
end

function pong(depth)
  return (ping(depth - 1))
end

work.calls = ping

function work.messages(count)
  local process = require "process"
  local echo = process.spawn(function()
    while true do process.send(1, (process.receive())) end
  end)
  for i = 1, count do
    process.send(echo, i)
    process.receive()
  end
end

function work.coroutines(count)
  local function wait() coroutine.yield() end
  local function serve()
    while true do fib(6) wait() end
  end
  local all = {}
  for i = 1, count do all[i] = coroutine.wrap(serve) end
  for turn = 1, 3000000 do all[turn % count + 1]() end
end

function work.sqlite(count)
  local db = require("luasql.sqlite3").sqlite3():connect(":memory:")
  for _ = 1, count do
    db:execute([[with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
      select sum(i) from n]]):close()
  end
end

local start = os.clock()
work[arg[1]](size)
print(os.clock() - start)
