-- A constructor's tables come from a template, unless that would waste much memory.

local function bytes_of_each(count, make)
  collectgarbage()
  local before, kept = collectgarbage("count"), {}
  for i = 1, count do kept[i] = make(i) end
  collectgarbage()
  return (collectgarbage("count") - before) * 1024 / count, kept
end

local size, lists = bytes_of_each(50000, function(i)
  local list = { i, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, name = i }
  list[21] = i
  return list
end)
assert(size < 700, size)
for i, list in ipairs(lists) do assert(#list == 21 and list[1] == i and list[20] == 20 and list.name == i) end
lists = nil

local function record(is_full)
  local new = {}
  new.id = 1
  if is_full then new.a, new.b, new.c, new.d, new.e, new.f, new.g, new.h = 1, 2, 3, 4, 5, 6, 7, 8 end
  return new
end
size = bytes_of_each(100000, function()
  for _ = 1, 9 do assert(record(true).h == 8) end
  return record(false)
end)
assert(size < 200, size)
