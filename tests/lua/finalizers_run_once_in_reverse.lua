local check = require "check"
local values, log = check.values, check.log()

for _, mode in ipairs { "incremental", "generational" } do
  collectgarbage(mode)
  local held = {}
  local function collect()
    held = {}
    collectgarbage()
    return log()
  end
  local function hold(name, finalizer)
    held[#held + 1] = setmetatable({ name = name }, { __gc = finalizer })
  end
  local function announce(object) log(object.name) end

  hold("a", announce)
  hold("b", function() error "a finalizer's error is only a warning" end)
  hold("c", announce)
  values(collect(), collect())("c a", "")

  -- Only a __gc that is present when the metatable is set counts.
  hold("late", nil)
  getmetatable(held[1]).__gc = announce
  values(collect())("")

  -- A resurrected object is whole, has left weak values, and is still a weak key.
  local saved
  local keys, items = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "v" })
  hold("back", function(object)
    saved = object
    log(keys[object] .. " " .. tostring(items[1]))
  end)
  local function register(object) keys[object], items[1] = "key", object end
  register(held[1])
  values(collect(), saved.name)("key nil", "back")
  saved = nil
  values(collect(), next(keys))("", nil)

  local lives = 2
  hold("again", function(object)
    announce(object)
    lives = lives - 1
    if lives > 0 then setmetatable(object, getmetatable(object)) end
  end)
  values((collect() .. collect() .. collect()))("againagain")
end
