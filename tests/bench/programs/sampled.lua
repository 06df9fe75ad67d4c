-- Work for a profiler to slow down, on any release of Lua. It prints two figures of its own CPU time,
-- which includes the interrupts that sample it: its disturbance, and the seconds that a turn takes.
--
--     sampled.lua calls DEPTH     calls small functions under DEPTH frames of several functions
--     sampled.lua messages COUNT  passes a message to another process and back, COUNT times a turn
--     sampled.lua coroutines N    resumes N coroutines in turn, each for a little work
--     sampled.lua sqlite ROWS     runs queries over ROWS rows, through a C module
--
-- The work comes in equal slices, of which few are interrupted. The disturbance is the mean time of a
-- slice over that of the quicker ones around it, so it does not depend on the speed of the core.

local SLICE_SECONDS, WINDOW_SLICES, WINDOWS = 200e-6, 250, 12
-- A tracer needs this long to find a stock Lua.
local WARM_SECONDS = 0.3

local function mean(list, count)
  local sum = 0
  for i = 1, count do sum = sum + list[i] end
  return sum / count
end

local function measure(turn)
  local clock, turns = os.clock, 0
  local started = clock()
  repeat
    for _ = 1, 10 do turn() end
    turns = turns + 10
  until clock() - started > WARM_SECONDS
  turns = math.ceil(turns * SLICE_SECONDS / WARM_SECONDS)

  local slices, means, disturbances = {}, {}, {}
  for window = 1, WINDOWS do
    local last = clock()
    for slice = 1, WINDOW_SLICES do
      for _ = 1, turns do turn() end
      local now = clock()
      slices[slice], last = now - last, now
    end
    table.sort(slices)
    means[window] = mean(slices, WINDOW_SLICES)
    disturbances[window] = means[window] / mean(slices, WINDOW_SLICES * 4 / 5)
  end
  table.sort(disturbances)
  print(disturbances[WINDOWS / 2], mean(means, WINDOWS) / turns)
end

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local work, ping, pong = {}, nil, nil

function ping(depth)
  if depth > 1 then return (pong(depth - 1)) end
  measure(function() fib(10) end)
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
  measure(function()
    for i = 1, count do
      process.send(echo, i)
      process.receive()
    end
  end)
end

function work.coroutines(count)
  local function wait() coroutine.yield() end
  local function serve()
    while true do fib(6) wait() end
  end
  local all, last = {}, 0
  for i = 1, count do all[i] = coroutine.wrap(serve) end
  measure(function()
    last = last % count + 1
    all[last]()
  end)
end

function work.sqlite(rows)
  local db = require("luasql.sqlite3").sqlite3():connect(":memory:")
  local query = ([[with recursive n(i) as (select 1 union all select i + 1 from n where i < %d)
    select sum(i) from n]]):format(rows)
  measure(function() db:execute(query):close() end)
end

work[arg[1]](tonumber(arg[2]))
