-- Runs generated cases. Each prints one line: whether it ended normally, then all that it noted.

local notes

local function show(value)
  local kind = type(value)
  if kind == "string" then
    -- Lua 5.4.4 reports a division by zero at a stale line.
    if value:find("by zero$") or value:find("'n%%0'$") then return "division-by-zero" end
    return (("%q"):format(value):gsub("\n", "n"))
  end
  if value ~= value then return "nan" end
  if math.type(value) == "float" then return ("%.17gf"):format(value) end
  if kind == "table" or kind == "function" or kind == "thread" then return kind end
  return tostring(value)
end

local function note(...)
  for i = 1, select("#", ...) do notes[#notes + 1] = show((select(i, ...))) end
  notes[#notes + 1] = ";"
  return ...
end

local function pause(...)
  if coroutine.isyieldable() then coroutine.yield(...) end
  return ...
end

-- An object that notes each metamethod called on it, and yields inside it where it can.
local meta = {}
for event in ("add sub mul div mod idiv pow unm band bor bxor shl shr bnot concat len lt le eq "
  .. "index newindex call close"):gmatch("%a+") do
  meta["__" .. event] = function(a, b)
    pause(note(event, a, b))
    return #notes % 5
  end
end

local helpers = { note = note, pause = pause, spy = setmetatable({}, meta) }

-- Any value as a small integer, as a number, and as a short string.
function helpers.int(value) return math.type(value) == "integer" and value % 9 - 2 or 3 end
function helpers.num(value) return type(value) == "number" and value == value and value or 1 end
function helpers.str(value) return type(value) == "string" and value:sub(1, 12) or type(value) end

-- Runs `body` as a coroutine, noting what it yields.
function helpers.drive(body, ...)
  local co = coroutine.create(body)
  repeat note(coroutine.resume(co, ...)) until coroutine.status(co) == "dead"
  note(coroutine.close(co))
end

setmetatable(helpers, { __index = _G })

local function case(source)
  notes = {}
  local chunk = assert(load(source, "=case", "t", setmetatable({}, { __index = helpers })))
  local ok = note(pcall(chunk, 1, "two"))
  print(ok, table.concat(notes, " "))
end

