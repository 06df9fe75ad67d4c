-- Workloads for the tools that look at single events. Prints the CPU seconds and the number of calls.
-- usage: events.lua calls|errors|paced N

local function handle(name, request)
  return name
end

local function fail(id)
  error(id)
end

local workload, count = arg[1], math.tointeger(arg[2])
local names = { "click", "save", "load", "close", "open", "drag", "drop", "scroll" }
local request = { id = 7, method = "GET", path = "/cart" }
local started = os.clock()
if workload == "calls" then
  for i = 1, count do handle(names[i % 8 + 1], request) end
elseif workload == "errors" then
  for i = 1, count do pcall(fail, i) end
else
  -- A thousand calls in every 0.8 ms, which is 1.25 million a second.
  for burst = 1, count // 1000 do
    for _ = 1, 1000 do handle() end
    repeat until os.clock() - started >= burst * 0.0008
  end
end
print(os.clock() - started, count)
