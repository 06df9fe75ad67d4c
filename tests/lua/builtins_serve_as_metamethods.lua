-- A builtin can be any metamethod, of any type, and may yield, call back or fail there.
local check = require "check"
local values = check.values

local closed_file = io.tmpfile()
closed_file:close()

local EVENTS = { "index", "newindex", "len", "add", "unm", "concat", "lt", "le", "eq", "call", "close" }
local function all(handler)
  local meta = {}
  for _, event in ipairs(EVENTS) do meta["__" .. event] = handler end
  return meta
end

for _, object in ipairs { {}, closed_file, true } do
  -- Each operation yields its operands, and takes its result from the resume.
  debug.setmetatable(object, all(coroutine.yield))
  local function does(action, ...)
    local step = coroutine.wrap(function(key, ...) return "end", action(object, key) end)
    values(step(7))(...)
    return values(select(2, step("first", "second")))
  end
  does(function(o) return o.field end, object, "field")("first")
  does(function(o, key) return o[key], o == o, key end, object, 7)("first", true, 7)
  does(function(o) return o[2] end, object, 2)("first")
  does(function(o, key) o.field = key return key end, object, "field", 7)(7)
  does(function(o, key) o[key] = "value" return key end, object, 7, "value")(7)
  does(function(o) return #o end, object, object)("first")
  does(function(o) return -o end, object, object)("first")
  does(function(o) return 1 + o end, 1, object)("first")
  does(function(o, key) return o .. key end, object, 7)("first")
  does(function(o, key) return o < key end, object, 7)(true)
  does(function(o, key) return not (o >= key) end, 7, object)(false)
  does(function(o, key) local a, b, c = o(key, nil) return a, b, c end, object, 7, nil)("first", "second", nil)
  does(function(o, key) return 0, o(table.unpack { key, 8 }) end, object, 7, 8)(0, "first", "second")
  does(function(o, key) do local _ <close> = o end return key end, object, nil)(7)

  -- No result is nil, and false in a comparison.
  debug.setmetatable(object, all(coroutine.wrap(function() while true do coroutine.yield() end end)))
  values(object.field, object[1], #object, object + 1, object < object, (object()))(nil, nil, nil, nil, false, nil)

  -- At some depth the stack is full, and must grow for the call.
  debug.setmetatable(object, all(type))
  local function descend(depth)
    object[depth] = depth
    return depth == 0 or object[depth] == type(object) and object(depth) == #object and descend(depth - 1) and true
  end
  assert(coroutine.wrap(descend)(300))

  debug.setmetatable(object, all(string.rep))
  check.raises("bad argument #1 to 'index'", function() return object[1] end)
  check.raises("bad argument #1 to 'newindex'", function() object.field = 1 end)
  check.raises("bad argument #1 to 'len'", function() return #object end)
  check.raises("bad argument #1 to 'lt'", function() return object < object end)

  debug.setmetatable(object, { __index = { "inherited" }, __newindex = {} })
  object[2] = "stored"
  values(object[1], object[2], getmetatable(object).__newindex[2])("inherited", nil, "stored")
  debug.setmetatable(object, nil)
end
