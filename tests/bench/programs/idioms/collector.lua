-- Garbage of several lifetimes, weak tables and finalizers.

local idioms = {}

local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end

local function churn(count)
  local last
  for i = 1, count do last = { i } end
  return last[1]
end

local function ring(n)
  local recent, size = {}, n * 20000
  for i = 1, n * 200000 do recent[i % size + 1] = { id = i } end
  return #recent
end

idioms.middle_aged_garbage = ring

function idioms.incremental(n)
  collectgarbage("incremental")
  return ring(n)
end

function idioms.trees(n)
  local count = 0
  for _ = 1, n * 10 do count = count + #tree(13) end
  return count
end

function idioms.garbage_beside_a_large_heap(n)
  local kept = {}
  for i = 1, n * 6 do kept[i] = tree(13) end
  return churn(n * 300000) + #kept
end

function idioms.stores_into_a_large_table(n)
  local list = {}
  for i = 1, n * 200000 do list[i] = i end
  for i = 1, n * 200000 do list[i % 10 + 1] = { i } end
  return #list
end

function idioms.linked_list(n)
  local list
  for i = 1, n * 200000 do list = { next = list, value = i } end
  return list.value
end

function idioms.survivors_of_every_size(n)
  local kept = {}
  for size = 48, 1000, 48 do
    local batch, text = {}, ("x"):rep(size)
    for i = 1, n * 1000000 // size do batch[i] = text .. i end
    for i = 1, #batch, 20 do kept[#kept + 1] = batch[i] end
    batch = nil
    collectgarbage()
  end
  return #kept
end

function idioms.surviving_lists_of_every_size(n)
  local kept = {}
  for power = 2, 7 do
    local batch = {}
    for i = 1, n * 150000 >> power do
      batch[i] = {}
      for item = 1, 1 << power do batch[i][item] = item end
    end
    for i = 1, #batch, 20 do kept[#kept + 1] = batch[i] end
    batch = nil
    collectgarbage()
  end
  return #kept
end

function idioms.small_pause(n)
  collectgarbage("incremental", 110, 400)
  local kept = tree(14)
  return churn(n * 200000) + #kept
end

function idioms.phases(n)
  local count = 0
  for _, make in ipairs {
    function(i) return { i } end,
    function(i) return ("x"):rep(900) .. i end,
    function(i) return function() return i end end,
  } do
    local batch = {}
    for i = 1, n * (type(make(0)) == "string" and 10000 or 100000) do batch[i] = make(i) end
    count, batch = count + #batch, nil
    collectgarbage()
  end
  return count
end

function idioms.full_collections(n)
  local kept = tree(12)
  for _ = 1, n * 100 do collectgarbage() end
  return #kept
end

function idioms.steps(n)
  local kept = tree(10)
  for i = 1, n * 1000 do kept[3] = { churn(50), collectgarbage("step", i % 2) } end
  return #kept
end

function idioms.weak_values(n)
  local cache = setmetatable({}, { __mode = "v" })
  for i = 1, n * 150000 do cache[i % 50000 * 3] = { i } end
  return n
end

function idioms.weak_keys(n)
  local notes, kept = setmetatable({}, { __mode = "k" }), {}
  for i = 1, n * 80000 do
    local object = {}
    notes[object] = { i }
    if i % 4 == 0 then kept[#kept + 1] = object end
  end
  return #kept
end

function idioms.ephemeron_chain(n)
  for _ = 1, n do
    local links, first = setmetatable({}, { __mode = "k" }), {}
    local key = first
    for _ = 1, 3000 do
      local following = {}
      links[key], key = { next = following }, following
    end
    key = nil
    collectgarbage()
    assert(links[first])
  end
  return n
end

function idioms.finalizers(n)
  local count = 0
  local meta = { __gc = function() count = count + 1 end }
  for _ = 1, n * 100000 do setmetatable({}, meta) end
  collectgarbage()
  return count > 0
end

return idioms
