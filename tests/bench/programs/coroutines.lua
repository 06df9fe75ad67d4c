-- Generators, a round-robin scheduler, and many short-lived coroutines.

local sum = 0

local function walk(depth)
  if depth == 0 then return coroutine.yield(1) end
  walk(depth - 1)
  walk(depth - 1)
end
for leaf in coroutine.wrap(function() walk(20) end) do sum = sum + leaf end

local tasks = {}
for i = 1, 100 do
  tasks[i] = coroutine.create(function(value)
    while true do value = coroutine.yield(value + i) end
  end)
end
for round = 1, 15000 do
  for i = 1, #tasks do
    local _, value = coroutine.resume(tasks[i], round)
    sum = sum + value % 7
  end
end

local function brief(a)
  return a + coroutine.yield(a)
end
for i = 1, 200000 do
  local step = coroutine.wrap(brief)
  sum = sum + step(step(i)) % 5
end
print(sum)
