-- Workloads for the cost of tracing. Prints the CPU seconds that it took, and its number of calls.
-- usage: tracing_cost.lua fib N | tracing_cost.lua requests N

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local function helper(sum, n)
  return (sum + n) % 65521
end

local function request(size)
  local sum = 0
  for n = 1, size do sum = helper(sum, n) end
  return sum
end

local workload, size = arg[1], math.tointeger(arg[2])
local started, calls = os.clock(), size
if workload == "fib" then
  fib(size)
else
  for _ = 1, size do request(20000) end
end
local seconds = os.clock() - started

if workload == "fib" then
  local previous = 1
  calls = 1
  for _ = 2, size do previous, calls = calls, calls + previous + 1 end
end
print(seconds, calls)
