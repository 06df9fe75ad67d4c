-- Processes share the libraries' fields until they change them. No kind of store may reach another.

local process = require "process"

local NAMES = { "string", "table", "math", "os", "debug", "utf8", "coroutine", "process", "file" }

local function library_named(name)
  return name == "file" and getmetatable(io.stdout).__index or require(name)
end

local function fields_of(name)
  local lines, library = {}, library_named(name)
  for key, value in pairs(library) do lines[#lines + 1] = key .. "=" .. tostring(value) end
  table.sort(lines)
  return table.concat(lines, " ")
end

-- Each stores false, or nil, at `key`.
local STORES = {
  function(library, key) library[key] = false end,
  function(library, key) library[key] = nil end,
  function(library, key) rawset(library, key, false) end,
  function(library, key) load("local t = ... t." .. key .. " = false")(library) end,
  function(library, key) load("local t, v = ... t." .. key .. " = v")(library, false) end,
  function(library, key) load(key .. " = false", "global", "t", library)() end,
  function(library, key) setmetatable({}, { __newindex = library })[key] = false end,
  function(library, key) library.added, library[key] = 1, false end,
  function(library, key) library[1] = 1 library[0.5] = 1 library[key] = false end,
  function(library, key)
    for i = 1, 100 do library["added" .. i] = i end
    library[key] = false
  end,
  function(library)
    local before, visited = 0, 0
    for _ in pairs(library) do before = before + 1 end
    for key in pairs(library) do library[key], visited = nil, visited + 1 end
    assert(visited == before and next(library) == nil)
  end,
}

local function in_child(...)
  local succeeded, result = process.join(process.spawn(...))
  return assert(succeeded, result) and result
end

math.randomseed(20)
for _, name in ipairs(NAMES) do
  local original, keys = fields_of(name), {}
  for key in original:gmatch("([%w_]+)=") do keys[#keys + 1] = key end
  for _, store in ipairs(STORES) do
    assert(in_child(function(key)
      local library = library_named(name)
      assert(library[key])
      store(library, key)
      collectgarbage()
      return not library[key]
    end, keys[math.random(#keys)]))
    assert(in_child(fields_of, name) == original, name)
  end
end

-- A name that is made at run time is the key that the libraries have, in a small heap and a large one.
assert(in_child(function()
  local kept = {}
  for i = 1, 300 do
    kept[i] = "text" .. i
    assert(math[("RIS"):lower():gsub("r(.)(.)", "%2%1n")] == math.sin)
    assert(rawget(string, "form" .. kept[i]:sub(1, 0) .. "at") == string.format)
  end
  return true
end))

-- Weak libraries lose nothing, as none of their fields can die.
assert(in_child(function()
  setmetatable(string, { __mode = "kv" })
  collectgarbage()
  return fields_of("string")
end) == fields_of("string"))
