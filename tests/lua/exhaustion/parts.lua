-- Runs one part of a broad program while the VM refuses some request for memory: parts.lua PART.
-- A part may run out of memory. It must then work when it is tried again, and give the right result.

local parts = {}

function parts.tables()
  local t = {}
  for i = 1, 20 do t[i], t["k" .. i], t[i + 0.5] = { i, x = i }, i, i end
  table.insert(t, 1, { 0 })
  table.sort(t, function(a, b) return a[1] > b[1] end)
  local copy = table.move(t, 1, #t, 2, table.pack("first"))
  return #copy == 22 and select("#", table.unpack(copy)) == 22 and t.k20 == 20
end

function parts.strings()
  local text = ("ab"):rep(300) .. 1.5 .. ("%5d %q"):format(7, "\n")
  local words = {}
  for word in ("one two three"):gmatch "%a+" do words[#words + 1] = word:upper() end
  local replaced = text:gsub("(a)(b)", function(a, b) return b end, 5)
  return table.concat(words, "-") == "ONE-TWO-THREE" and #replaced == #text - 5
    and string.unpack("z", string.pack("z", text)) == text and utf8.char(955) == "\u{3bb}"
    and #os.date("!%Y", 0) == 4
end

function parts.code()
  local source = "local a, b = ... return function(c) return { a + b, c, 'a long constant, of more than forty bytes' } end"
  local loaded = assert(load(string.dump(assert(load(source)))))
  local _, problem = load "return +"
  assert(problem:find "unexpected symbol", problem)
  return loaded(1, 2)(3)[1] == 3
end

function parts.errors()
  local closed = 0
  local function fail(depth)
    local _ <close> = setmetatable({}, { __close = function() closed = closed + 1 end })
    if depth == 0 then return nil .. "x" end
    fail(depth - 1)
  end
  local _, problem = xpcall(fail, debug.traceback, 12)
  assert(problem:find "attempt to concatenate", problem)
  return closed == 13 and debug.getinfo(1, "SlnfL").currentline > 0
end

function parts.coroutines()
  local function deep(depth, ...) if depth == 0 then return coroutine.yield(...) end return (deep(depth - 1, depth, ...)) end
  local resume = coroutine.wrap(function() return select(2, assert(pcall(deep, 30))) end)
  local left = coroutine.create(deep)
  assert(coroutine.resume(left, 2))
  assert(coroutine.close(left))
  return select("#", resume()) == 30 and resume "done" == "done"
end

-- A coroutine that dies keeps its frames, whichever instruction found no memory.
function parts.dead_coroutines()
  local function first_call(text, ...) return { text .. 1, function() return text end, ... } end
  local co = coroutine.create(function() local result = first_call("x", 1, 2, 3) return result end)
  local ok, result = coroutine.resume(co)
  local trace = debug.traceback(co)
  assert(ok or not debug.getinfo(co, 0) or type(debug.getinfo(co, 0, "f").func) == "function", trace)
  assert(ok, result)
  return #result == 5
end

function parts.collector()
  local weak, kept, finalized = setmetatable({}, { __mode = "k" }), {}, 0
  local meta = { __gc = function() finalized = finalized + 1 end }
  for i = 1, 20 do
    kept[i] = {}
    weak[kept[i]], weak[setmetatable({}, meta)] = { kept[i - 1], i }, true
  end
  for _, mode in ipairs { "incremental", "generational" } do
    collectgarbage(mode)
    collectgarbage "step"
    collectgarbage()
  end
  return weak[kept[20]][2] == 20 and weak[kept[20]][1] == kept[19] and finalized <= 20
end

function parts.files()
  local file <close> = assert(io.tmpfile())
  assert(file:write(("line\n"):rep(3), 12, " ", ("x"):rep(5000)):seek "set")
  local line, rest = file:read("l", "a")
  local _, problem = pcall(require, "absent.module")
  assert(problem:find "not found", problem)
  return line == "line" and #rest == 5013
end

function parts.messages()
  local process = require "process"
  local message = { 1, "two", { three = 3.5 }, ("x"):rep(100), function(x) return x + 1 end }
  message.itself = message
  while process.receive(0) do end
  process.send(1, message)
  local copy = process.receive(0)
  return copy.itself == copy and copy[3].three == 3.5 and copy[5](1) == 2
end

function parts.processes()
  local process = require "process"
  local pid = process.spawn(function(list) return { table.concat(list) } end, { "a", "b" })
  process.monitor(pid)
  local ok, result = process.join(pid)
  assert(ok, result)
  local _, problem = process.join(process.spawn(error, "planned"))
  assert(problem:find "planned", problem)
  return result[1] == "ab"
end

if not arg[1] then
  for name in pairs(parts) do print(name) end
  return
end
for _ = 1, 10 do
  local ok, result = pcall(parts[arg[1]])
  if ok then return io.write(tostring(result)) end
  if not result:find "memory" then return io.write(result) end
end
io.write "it never had memory"
