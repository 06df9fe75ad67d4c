local check = require "check"

local function digest(list, value_of)
  local sum = 0
  for _, item in ipairs(list) do sum = (sum * 31 + value_of(item)) % 1000000007 end
  return sum
end

-- Equal items end up where PUC Lua puts them, after as many comparisons.
do
  math.randomseed(7)
  local records, comparisons = {}, 0
  for i = 1, 120 do records[i] = { id = i, rank = math.random(9) } end
  table.sort(records, function(a, b)
    comparisons = comparisons + 1
    return a.rank < b.rank
  end)
  check.values(comparisons, digest(records, function(record) return record.id end))(801, 686843505)
end

-- Without an order function the result is the same as with `<`, even where equals look different.
for _, pool in ipairs {
  { 3, -1, math.mininteger, math.maxinteger, 0 },
  { 0.5, -0.5, math.huge, -math.huge, 0.0, 5e-324, -5e-324 },
  { 0.0, -0.0, 1.0 },
  { 1, 1.0, 2, 2.0, 2 ^ 53, (1 << 53) + 1 },
  { "", "\0", "a", "a\0", "a\0b", "\255", "same prefix 1", "same prefix 2", ("long"):rep(20) },
} do
  local plain, ordered = {}, {}
  for i = 1, 60 do
    plain[i] = pool[math.random(#pool)]
    ordered[i] = plain[i]
  end
  table.sort(plain)
  table.sort(ordered, function(a, b) return a < b end)
  check.values(table.unpack(plain))(table.unpack(ordered))
end

-- An order function that lies or fails loses nothing.
for round = 1, 100 do
  local list, calls = {}, 0
  for i = 1, math.random(2, 40) do list[i] = i end
  local length = #list
  pcall(table.sort, list, function()
    calls = calls + 1
    assert(calls ~= round)
    return math.random(3) > 1
  end)
  table.sort(list)
  check.equal(#list, length)
  for i = 1, length do check.equal(list[i], i) end
end

-- Nor does one that empties the list, or makes it grow, do harm.
for _, meddle in ipairs {
  function(list) for i = #list, 1, -1 do list[i] = nil end list.rehash = true end,
  function(list) for _ = 1, 200 do list[#list + 1] = { 0 } end end,
} do
  local list, calls = {}, 0
  for i = 1, 30 do list[i] = { i * 7 % 30 } end
  local ok, message = pcall(table.sort, list, function(a, b)
    calls = calls + 1
    if calls == 10 then
      meddle(list)
      collectgarbage()
    end
    return (a and a[1] or -1) < (b and b[1] or -1)
  end)
  assert(calls > 10)
  if not ok then check.contains(message, "invalid order function") end
end
