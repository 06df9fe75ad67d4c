-- With any entry of the registry, or field of such an entry, replaced, the libraries work or raise errors.
local check, meddle = require "check", require "meddle"
local process = require "process"

local next, pcall, rawset, type = next, pcall, rawset, type
local file = io.tmpfile()

local USES = {
  function() return load("return type")() end,
  function() return require "string", require "absent" end,
  function() return io.write(""), io.read(0) end,
  function() for _ in io.lines() do end end,
  function() return io.type(file), tostring(file), file:seek("set"), io.tmpfile():close() end,
  function() return debug.traceback(), string.rep() end,
  function() debug.sethook(type, "l") return debug.gethook(), debug.sethook() end,
  function() return package.loadlib("absent", "f") end,
  function()
    process.send(process.self(), { string, print, _ENV })
    return process.receive(0, function() end), process.receive(0)
  end,
}

local function use_all()
  local successes = 0
  for i = 1, #USES do successes = successes + (pcall(USES[i]) and 1 or 0) end
  return successes
end

io.input(io.tmpfile())
local usual = use_all()
local registry = debug.getregistry()
local places = {}
for _, holder in ipairs { registry, registry._LOADED, registry["FILE*"], package } do
  for key in next, holder do places[#places + 1] = { holder, key } end
end
assert(#places > 25)

for index, place in ipairs(places) do
  local holder, key = place[1], place[2]
  local original = holder[key]
  for kind = index % 3 + 1, meddle.KINDS, holder == registry and 1 or 6 do
    rawset(holder, key, meddle.value(kind))
    use_all()
    rawset(holder, key, original)
  end
end
while process.receive(0) do end
check.equal(use_all(), usual)
