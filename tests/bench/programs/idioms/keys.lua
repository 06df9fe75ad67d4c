-- Tables with keys of every kind.

local idioms = {}

local LONG = ("a_rather_long_name_"):rep(3)

-- Two idioms: one fills a large table and reads it, and one works on a small table for long.
local function keyed_by(kind, key_of)
  idioms["many_" .. kind] = function(n)
    local map, sum = {}, 0
    for i = 1, n * 100000 do map[key_of(i)] = i end
    for key in pairs(map) do sum = sum + map[key] end
    return sum
  end
  idioms["few_" .. kind] = function(n)
    local keys, map = {}, {}
    for i = 1, 1000 do keys[i] = key_of(i) end
    for _ = 1, n * 400 do
      for i = 1, #keys do
        local key = keys[i]
        map[key] = (map[key] or 0) + 1
      end
    end
    return map[keys[1]]
  end
end

keyed_by("tables", function() return {} end)
keyed_by("functions", function(i) return function() return i end end)
keyed_by("floats", function(i) return i + 0.5 end)
keyed_by("fractions", function(i) return 1 / (i + 1) end)
keyed_by("whole_floats", function(i) return i + 0.0 end)
keyed_by("short_strings", function(i) return "key" .. i end)
keyed_by("long_strings", function(i) return LONG .. i end)
keyed_by("negative_integers", function(i) return -i end)
keyed_by("strided_integers", function(i) return i * 1024 end)
keyed_by("packed_coordinates", function(i) return (i // 300) << 32 | i % 300 end)

function idioms.booleans(n)
  local counts = { [true] = 0, [false] = 0 }
  for i = 1, n * 600000 do counts[i % 3 == 0] = counts[i % 3 == 0] + 1 end
  return counts[true]
end

function idioms.long_field_name(n)
  local record = { a_field_whose_name_is_longer_than_forty_bytes = 0 }
  for _ = 1, n * 1000000 do
    record.a_field_whose_name_is_longer_than_forty_bytes =
      record.a_field_whose_name_is_longer_than_forty_bytes + 1
  end
  return select(2, next(record))
end

function idioms.long_method_name(n)
  local class, sum = {}, 0
  function class:a_method_whose_name_is_longer_than_forty_bytes() return 1 end
  local object = setmetatable({}, { __index = class })
  for _ = 1, n * 500000 do sum = sum + object:a_method_whose_name_is_longer_than_forty_bytes() end
  return sum
end

function idioms.long_global_name(n)
  a_global_whose_name_is_longer_than_forty_bytes = 0
  for _ = 1, n * 1000000 do
    a_global_whose_name_is_longer_than_forty_bytes = a_global_whose_name_is_longer_than_forty_bytes + 1
  end
  return a_global_whose_name_is_longer_than_forty_bytes
end

function idioms.constant_float(n)
  local map = { [0.5] = 0, [true] = 1 }
  for _ = 1, n * 800000 do map[0.5] = map[0.5] + map[true] end
  return map[0.5]
end

function idioms.long_constant_compared(n)
  local words, count = { "short", LONG, LONG .. "x" }, 0
  for i = 1, n * 1000000 do
    if words[i % 3 + 1] == "a_rather_long_name_a_rather_long_name_a_rather_long_name_" then count = count + 1 end
  end
  return count
end

function idioms.cache_with_eviction(n)
  local cache = {}
  for i = 1, n * 100000 do
    cache["entry" .. i] = i
    cache["entry" .. i - 3000] = nil
  end
  return cache.entry1
end

function idioms.absent(n)
  local map, count = {}, 0
  for i = 1, 1000 do map[i * 3] = true end
  for i = 1, n * 1000000 do if map[i] then count = count + 1 end end
  return count
end

return idioms
