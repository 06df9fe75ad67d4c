local check = require "check"
local values = check.values

local function size(t)
  local count = 0
  for _ in pairs(t) do count = count + 1 end
  return count
end

for _, mode in ipairs { "incremental", "generational" } do
  collectgarbage(mode)
  local kept = {}
  local keys, items, both = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "v" }), setmetatable({}, { __mode = "kv" })
  local function fill()
    keys[kept], keys[{}], keys[function() return mode end], keys[("text"):rep(20)] = {}, 1, 2, 3
    items[1], items[2], items[3], items.field, items[{}] = kept, {}, ("text"):rep(20), coroutine.create(print), 4
    both[kept], both[{}], both[1] = {}, kept, kept
  end
  fill()
  collectgarbage()
  values(size(keys), type(keys[kept]), size(items), items[1], items[2], size(both))(2, "table", 3, kept, nil, 1)

  -- An ephemeron's value keeps other keys alive, but never its own.
  local chain = setmetatable({}, { __mode = "k" })
  local function link()
    local head = {}
    local key = head
    for _ = 1, 10 do
      chain[key] = { owner = key, next = {} }
      key = chain[key].next
    end
    kept.head = head
  end
  link()
  collectgarbage()
  values(size(chain))(10)
  kept.head = nil
  collectgarbage()
  values(size(chain))(0)
end
