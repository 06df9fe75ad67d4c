-- Short-lived records, growing arrays, a queue, and hash keys that come and go.

local keys = {}
for i = 1, 2000 do keys[i] = "key" .. i end

local sum, recent = 0, {}
for round = 1, 200 do
  for i = 1, 2000 do
    local point = { x = i, y = round }
    local box = { point, { i, round } }
    point.z = #box
    recent[i] = box
  end
  local list = {}
  for i = 1, 2000 do list[#list + 1] = i end
  for i = 1, 500 do table.insert(list, i) end
  for _ = 1, 1000 do sum = sum + table.remove(list) end
  for _ = 1, 5 do sum = sum + table.remove(list, 1) end
  for _, value in ipairs(list) do sum = sum + value end

  local map = {}
  for i, key in ipairs(keys) do
    map[key], map[i * 7919] = i, i
    if i > 100 then map[keys[i - 100]] = nil end
  end
  for _, value in pairs(map) do sum = sum + value end
  sum = sum + recent[round][1].z
end
print(sum)
