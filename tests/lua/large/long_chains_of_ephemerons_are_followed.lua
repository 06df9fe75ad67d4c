-- Each value leads to the next key. A pass over the entries for each link would take hours.

local LENGTH = 300000

math.randomseed(20)
collectgarbage("stop")
local tables = {}
for i = 1, 3 do tables[i] = setmetatable({}, { __mode = "k" }) end

local function chain()
  local keys = {}
  for i = 1, LENGTH + 1 do keys[i] = {} end
  for i = #keys, 2, -1 do
    local other = math.random(i)
    keys[i], keys[other] = keys[other], keys[i]
  end
  for i = 1, LENGTH do tables[i % 3 + 1][keys[i]] = { next = keys[i + 1] } end
  return keys[1]
end

local function entries()
  local count = 0
  for _, links in ipairs(tables) do
    for _ in pairs(links) do count = count + 1 end
  end
  return count
end

local key = chain()
chain()
collectgarbage()
assert(entries() == LENGTH)
for i = 1, LENGTH // 2 do key = tables[i % 3 + 1][key].next end
collectgarbage()
assert(entries() == LENGTH // 2)
