-- Workloads whose calls are hard to time cheaply and truly.
-- usage: latency.lua fib|builtins|uneven|nested|spread|needles

local workloads = {}

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

function workloads.fib()
  fib(35)
end

function workloads.builtins()
  local sum, text = 0, "builtins"
  for i = 1, 8000000 do
    sum = sum + math.floor(i / 2) + math.abs(-i) + text:byte(i % 8 + 1) + select("#", i)
  end
end

local function tiny(x)
  return x + 1
end

local function of_tiny_calls(n)
  local sum = 0
  for _ = 1, n do sum = tiny(sum) end
  return sum
end

local function of_builtins(n)
  local sum = 0
  for i = 1, n do sum = sum + math.floor(i / 2) end
  return sum
end

local function of_no_calls(n)
  local sum = 0
  for i = 1, n do sum = sum + i % 7 end
  return sum
end

-- The function that makes no calls takes longest.
function workloads.uneven()
  for _ = 1, 100 do
    of_tiny_calls(20000) of_builtins(40000) of_no_calls(200000)
  end
end

-- Small functions call smaller ones, by ways that vary. Timing disturbs such a call the most.
function workloads.nested()
  local function order(a, b)
    if a < b then return -1 elseif a > b then return 1 end
    return 0
  end
  local function compare(p, q)
    local result = order(p.x, q.x)
    if result == 0 then result = order(p.y, q.y) end
    return result
  end
  local function is_between(p, low, high)
    return compare(low, p) <= 0 and compare(p, high) <= 0
  end
  local points, found = {}, 0
  for i = 1, 61 do points[i] = { x = i % 3, y = i % 7 } end
  for i = 1, 15000000 do
    if is_between(points[i % 61 + 1], points[3], points[5]) then found = found + 1 end
  end
end

local function varied(n)
  for _ = 1, n do end
end

-- The calls of one function take from a few nanoseconds to a few microseconds.
function workloads.spread()
  math.randomseed(1)
  for _ = 1, 1500000 do varied(2 ^ (math.random() * 10) // 1) end
end

-- Each of two functions has one call of 5 ms among a million quick ones.
function workloads.needles()
  local sleep = require("socket").sleep
  local started, turns = os.clock(), 1000000
  for _ = 1, turns do end
  turns = math.ceil(turns * 0.005 / (os.clock() - started))
  local function computes(n) for _ = 1, n do end end
  local function blocks(is_slow) if is_slow then sleep(0.005) end end
  for i = 1, 1000000 do
    computes(i == 765432 and turns or 1) blocks(i == 876543)
  end
end

workloads[arg[1]]()
