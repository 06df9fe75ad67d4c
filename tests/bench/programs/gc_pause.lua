-- Builds a tree that takes 1 GB in PUC Lua, then replaces its leaves until the incremental
-- collector has finished two cycles. Prints the longest gap between two rounds of work in
-- milliseconds of CPU time, the live megabytes and the cycles.

collectgarbage("incremental")
local FAN = 193

local function leaf(n)
  return { n, n + 1, n + 2, n + 3 }
end

local tree = {}
for i = 1, FAN do
  local branch = {}
  for j = 1, FAN do
    local twig = {}
    for k = 1, FAN do twig[k] = leaf(k) end
    branch[j] = twig
  end
  tree[i] = branch
end
collectgarbage()
local live = collectgarbage("count") * 1024 / 1e6

local cycles = 0
local function count_next_cycle()
  setmetatable({}, { __gc = function()
    cycles = cycles + 1
    count_next_cycle()
  end })
end
count_next_cycle()

local longest, last, round = 0, os.clock(), 0
while cycles < 2 do
  round = round + 1
  local twig = tree[round * 7 % FAN + 1][round // FAN % FAN + 1]
  for k = 1, 100 do
    local fresh = leaf(round)
    if k % 10 == 0 then twig[k] = fresh end
  end
  local now = os.clock()
  longest, last = math.max(longest, now - last), now
end
print(longest * 1e3, live, cycles)
-- Freeing the heap is no part of the measurement.
io.stdout:flush()
os.exit(true)
