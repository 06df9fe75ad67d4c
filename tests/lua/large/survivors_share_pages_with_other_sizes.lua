-- The vacancies around a few survivors are lent to objects of other sizes. All must stay whole.

local KINDS = {
  function(i, size) return ("%08d"):format(i):rep(size // 8 + 1) end,
  function(i, size) return { table.unpack({ i, i, i, i, i, i, i, i }, 1, size % 8 + 1) } end,
  function(i) return function() return i end end,
  function(i) return { id = i, a = 1, b = 2, c = 3, d = 4 } end,
}

local function id_of(object)
  if type(object) == "function" then return object() end
  if type(object) == "table" then return object.id or object[#object] end
  assert(object == object:sub(1, 8):rep(#object // 8))
  return tonumber(object:sub(1, 8))
end

math.randomseed(20)
for _, mode in ipairs { "generational", "incremental" } do
  collectgarbage(mode)
  local kept, count = {}, 0
  for _ = 1, 24 do
    local make, size, batch = KINDS[math.random(#KINDS)], math.random(480), {}
    for _ = 1, 20000 do
      count = count + 1
      batch[count] = make(count, size)
    end
    for id, object in pairs(batch) do
      if math.random(20) == 1 then kept[id] = object end
    end
    batch = nil
    for id, object in pairs(kept) do
      assert(id_of(object) == id)
      if math.random(8) == 1 then kept[id] = nil end
    end
    if math.random(4) > 1 then collectgarbage() end
  end
end
