local check = require "check"

math.randomseed(7)
local shapes = {
  function(i) return i end, function(i) return -i end, function() return 1 end,
  function(i) return i % 3 + 0.5 * (i % 2) end, function() return math.random(1000) end,
}
for _, size in ipairs { 0, 1, 2, 3, 10, 150 } do
  for _, shape in ipairs(shapes) do
    local list, counts = {}, {}
    for i = 1, size do
      list[i] = shape(i)
      counts[list[i]] = (counts[list[i]] or 0) + 1
    end
    table.sort(list)
    for i = 2, size do assert(list[i - 1] <= list[i]) end
    table.sort(list, function(a, b) return a > b end)
    for i = 2, size do assert(list[i - 1] >= list[i]) end
    for i = 1, size do counts[list[i]] = counts[list[i]] - 1 end
    for _, count in pairs(counts) do assert(count == 0) end
  end
end

local words = { "pear", "Fig", "apple", "" }
table.sort(words)
check.values(table.unpack(words))("", "Fig", "apple", "pear")

local meta = { __lt = function(a, b) return a[1] < b[1] end }
local boxes = { setmetatable({ 2 }, meta), setmetatable({ 1 }, meta) }
table.sort(boxes)
check.equal(boxes[1][1], 1)

check.raises("attempt to compare", table.sort, { 1, "a", 2 })
check.raises("invalid order function for sorting", table.sort, { 1, 2, 3, 4, 5 }, function() return true end)
check.raises("from the comparison", table.sort, { 1, 2 }, function() error "from the comparison" end)
