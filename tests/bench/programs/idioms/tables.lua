-- Tables as lists, records, queues and matrices.

local idioms = {}

local function list_of(count, item)
  local list = {}
  for i = 1, count do list[i] = item(i) end
  return list
end

local function scrambled(i) return i * 7919 % 100003 end

function idioms.append(n)
  local list = {}
  for i = 1, n * 500000 do list[#list + 1] = i end
  return #list
end

function idioms.fill_backwards(n)
  local list = {}
  for i = n * 200000, 1, -1 do list[i] = i end
  return #list
end

function idioms.fill_from_zero(n)
  local last
  for _ = 1, n * 2000 do
    last = {}
    for i = 0, 99 do last[i] = i end
  end
  return #last
end

function idioms.insert_at_front(n)
  local list = {}
  for _ = 1, n do
    for i = 1, 1500 do table.insert(list, 1, i) end
    for _ = 1, 1500 do table.remove(list, 1) end
  end
  return #list
end

function idioms.queue(n)
  local queue, first, last = {}, 1, 0
  for i = 1, n * 500000 do
    last = last + 1
    queue[last] = i
    if last - first > 1000 then queue[first], first = nil, first + 1 end
  end
  return first
end

function idioms.stack(n)
  local stack = {}
  for _ = 1, n * 200 do
    for i = 1, 1000 do stack[#stack + 1] = i end
    for _ = 1, 1000 do stack[#stack] = nil end
  end
  return #stack
end

function idioms.matrix(n)
  return #list_of(n * 800, function(row) return list_of(500, function(i) return row * i end) end)
end

function idioms.lists_of_one(n)
  return #list_of(n * 100000, function(i)
    local list = {}
    list[1] = i
    return list
  end)
end

function idioms.lists_of_two(n)
  return #list_of(n * 100000, function(i)
    local list = {}
    table.insert(list, i)
    table.insert(list, i)
    return list
  end)
end

function idioms.empty(n)
  return #list_of(n * 200000, function() return {} end)
end

function idioms.records(n)
  return #list_of(n * 100000, function(i) return { x = i, y = i, name = "point" } end)
end

function idioms.records_of_one_field(n)
  return #list_of(n * 100000, function(i)
    local record = {}
    record[i % 2 == 0 and "even" or "odd"] = i
    return record
  end)
end

function idioms.records_that_outgrow_their_constructor(n)
  local function tag(record) record.e, record.f, record.g, record.h, record.i = 1, 2, 3, 4, 5 end
  return #list_of(n * 50000, function(i)
    local record = { a = i, b = i, c = i, d = i, e = i, f = i, g = i, h = i }
    tag(record)
    return record
  end)
end

function idioms.lists_that_outgrow_their_constructor(n)
  return #list_of(n * 50000, function(i)
    local list = { i, i, i, i, i, i, i, i }
    list[9] = i
    return list
  end)
end

function idioms.long_lists_that_outgrow_their_constructor(n)
  return #list_of(n * 30000, function(i)
    local list = { i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i }
    list[25] = i
    return list
  end)
end

function idioms.sparse_records_that_outlive_full_ones(n)
  local function make(i)
    local record = {}
    record.id = i
    if i % 5 == 0 then return record end
    record.a = 1 record.b = 1 record.c = 1 record.d = 1 record.e = 1 record.f = 1 record.g = 1 record.h = 1
    return record
  end
  return #list_of(n * 30000, function(i)
    for other = 1, 4 do make(other) end
    return make(i * 5)
  end)
end

function idioms.sparse_records_after_a_full_one(n)
  local function copy(from)
    local to = {}
    to.a, to.b, to.c = from.a, from.b, from.c
    to.d = from.d to.e = from.e to.f = from.f to.g = from.g to.h = from.h to.i = from.i
    return to
  end
  local sparse = { a = 1 }
  for _ = 1, 3 do copy { a = 1, b = 1, c = 1, d = 1, e = 1, f = 1, g = 1, h = 1, i = 1 } end
  return #list_of(n * 100000, function() return copy(sparse) end)
end

function idioms.records_with_an_early_exit(n)
  local function make(i)
    local record = {}
    record.id = i
    if i > 0 then return record end
    record.a = 1 record.b = 1 record.c = 1 record.d = 1 record.e = 1 record.f = 1 record.g = 1
    return record
  end
  return #list_of(n * 100000, make)
end

function idioms.copy_with_pairs(n)
  local source, copy = {}, nil
  for i = 1, 30 do source["field" .. i] = i end
  for _ = 1, n * 10000 do
    copy = {}
    for key, value in pairs(source) do copy[key] = value end
  end
  return copy.field7
end

function idioms.clear_and_refill(n)
  local map, keys = {}, list_of(1000, function(i) return "key" .. i end)
  for round = 1, n * 200 do
    for _, key in ipairs(keys) do map[key] = round end
    for key in pairs(map) do map[key] = nil end
  end
  return next(map)
end

function idioms.drain_with_next(n)
  local count = 0
  for _ = 1, n * 10 do
    local set = {}
    for i = 1, 2000 do set[i * 7] = true end
    while next(set) do set[next(set)], count = nil, count + 1 end
  end
  return count
end

function idioms.next_in_a_loop(n)
  local map, sum = {}, 0
  for i = 1, 1000 do map["key" .. i] = i end
  for _ = 1, n * 300 do
    local key, value = next(map)
    while key do sum, key, value = sum + value, next(map, key) end
  end
  return sum
end

function idioms.length_with_holes(n)
  local list, count = list_of(1000, scrambled), 0
  for i = 1, n * 300000 do
    list[i % 1000 + 1] = i % 3 == 0 and i or nil
    if #list >= 0 then count = count + 1 end
  end
  return count
end

function idioms.sort_numbers(n)
  local list = list_of(n * 50000, scrambled)
  table.sort(list)
  return list[1000]
end

function idioms.sort_records(n)
  local list = list_of(n * 20000, function(i) return { rank = scrambled(i) } end)
  table.sort(list, function(a, b) return a.rank < b.rank end)
  return list[1000].rank
end

function idioms.sort_similar_strings(n)
  local list = list_of(n * 20000, function(i) return "/usr/share/doc/" .. scrambled(i) end)
  table.sort(list)
  return list[1000]
end

function idioms.pack_and_unpack(n)
  local list, count = list_of(20, scrambled), 0
  for _ = 1, n * 80000 do count = count + table.pack(table.unpack(list)).n end
  return count
end

function idioms.move(n)
  local list, copy = list_of(1000, scrambled), nil
  for _ = 1, n * 2000 do copy = table.move(list, 1, #list, 1, {}) end
  return #copy
end

function idioms.proxy(n)
  local store = {}
  local proxy = setmetatable({}, {
    __index = function(_, key) return store[key] end,
    __newindex = function(_, key, value) store[key] = value end,
    __len = function() return #store end,
  })
  for i = 1, n * 100000 do table.insert(proxy, i) end
  for _ in ipairs(proxy) do end
  return #proxy
end

function idioms.deep_inheritance(n)
  local class, sum = { value = 1, get = function() return 1 end }, 0
  for _ = 1, 24 do class = setmetatable({}, { __index = class }) end
  for _ = 1, n * 50000 do sum = sum + class.value + class:get() end
  return sum
end

return idioms
