-- table.sort on numbers, strings and records, with and without a comparison function.

local seed = 42
local function random()
  seed = seed * 16807 % 2147483647
  return seed
end

local function filled(count, make)
  local list = {}
  for i = 1, count do list[i] = make(i) end
  return list
end

local sum = 0
for _ = 1, 4 do
  local numbers = filled(60000, random)
  table.sort(numbers)
  table.sort(numbers, function(a, b) return a > b end)
  local words = filled(20000, function() return "w" .. random() end)
  table.sort(words)
  local records = filled(20000, function(i) return { id = i, rank = random() % 1000 } end)
  table.sort(records, function(a, b)
    if a.rank ~= b.rank then return a.rank < b.rank end
    return a.id < b.id
  end)
  for _ = 1, 3000 do
    local few = filled(8, random)
    table.sort(few)
    sum = sum + few[1] % 10
  end
  sum = sum + numbers[100] % 1000 + #words[100] + records[100].id
end
print(sum)
