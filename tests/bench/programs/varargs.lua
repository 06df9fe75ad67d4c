-- Passing, counting, selecting, packing and unpacking variable arguments.

local unpack = table.unpack or unpack

local function total(...)
  local sum = 0
  for i = 1, select("#", ...) do sum = sum + (select(i, ...)) end
  return sum
end

local function forward(first, ...)
  return first + total(...)
end

local function rotate(first, ...)
  local rest = { ... }
  rest[#rest + 1] = first
  return unpack(rest)
end

local function largest(first, second, ...)
  if not second then return first end
  return largest(first > second and first or second, ...)
end

local sum = 0
for i = 1, 500000 do
  sum = (sum + forward(i, 1, 2, 3) + largest(rotate(i, 5, 7, 2, 9))) % 1000003
end
print(sum)
