-- The start of every generated program: its variables, and a few helpers.

local function same(...) return ... end
local function churn(count) for i = 1, count * 20 do same { i } end end
local function caller(level) return debug.getinfo(level, "f").func end
local function repeatedly(part) for i = 1, 3 do pcall(part, i, "two") end end

local meta = { __close = same }
local object = setmetatable({}, meta)
local a, b, c, i, t, u, f = 1, 2.5, "three", 1, { 1, 2, 3 }, { x = 1, y = {} }, same
local co = coroutine.create(function(...) while true do coroutine.yield(...) end end)

-- A list that is very long only by its __len would keep the table library busy for hours.
for _, name in ipairs { "insert", "remove", "sort", "concat" } do
  local builtin, rawlen, getmetatable, rawget = table[name], rawlen, debug.getmetatable, rawget
  table[name] = function(list, ...)
    if rawlen(list) < 1000 and not rawget(getmetatable(list) or {}, "__len") then
      return builtin(list, ...)
    end
  end
end

