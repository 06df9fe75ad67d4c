-- insert, remove and move, on lists in the array part, in the hash part, across both and behind a
-- proxy, do what single loads and stores do.
local check = require "check"

local FIRST, LAST = -2, 60

local builders = {
  function(items) return { table.unpack(items) } end,
  function(items)
    local list = {}
    for i = #items, 1, -1 do list[i] = items[i] end
    return list
  end,
  function(items)
    local list = { items[1], items[2], a = 1, b = 2, c = 3, d = 4, e = 5 }
    for i = 3, #items do list[i] = items[i] end
    return list
  end,
  function(items) return setmetatable({ table.unpack(items) }, { __index = {} }) end,
  function(items)
    local hidden = { table.unpack(items) }
    return setmetatable({}, { __index = hidden, __newindex = hidden, __len = function() return #hidden end })
  end,
}

local function make(base)
  local model = {}
  for i = 1, math.random(0, 12) do model[i] = base + i end
  return builders[math.random(#builders)](model), model
end

local function move(source, first, last, to, target)
  local items = {}
  for i = first, last do items[i] = source[i] end
  for i = first, last do target[to + i - first] = items[i] end
end

local function same(list, model)
  for i = FIRST, LAST do check.equal(list[i], model[i]) end
end

math.randomseed(11)
for _ = 1, 300 do
  local list, model = make(100)
  local length = #model
  for step = 1, 4 do
    local position = math.random(length + 1)
    if position <= length and math.random(2) == 1 then
      check.equal(table.remove(list, position), model[position])
      move(model, position + 1, length + 1, position, model)
      length = length - 1
    else
      table.insert(list, position, step)
      move(model, position, length, position + 1, model)
      model[position], length = step, length + 1
    end
  end
  same(list, model)

  local target, target_model = list, model
  if math.random(2) == 1 then target, target_model = make(200) end
  local first, last, to = math.random(FIRST, 8), math.random(FIRST, 18), math.random(FIRST, 18)
  table.move(list, first, last, to, target)
  move(model, first, last, to, target_model)
  same(list, model)
  same(target, target_model)
end
