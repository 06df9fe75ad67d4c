-- Work for a profiler to slow down. It prints its CPU time, which includes the interrupts that
-- sample it and leaves out the start of the tracer.
--
--     sampled.lua calls DEPTH     calls small functions under DEPTH frames of several functions
--     sampled.lua messages COUNT  passes a message to another process and back COUNT times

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

local start = os.clock()
work[arg[1]](size)
print(os.clock() - start)
