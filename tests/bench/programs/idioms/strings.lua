-- Making, searching and converting strings, and files of them.

local idioms = {}

local TEXT = ("The quick brown fox, 42 times, jumps over the lazy dog.\n"):rep(200)

local function total_length(count, make)
  local total = 0
  for i = 1, count do total = total + #make(i) end
  return total
end

local function kept(count, make)
  local list = {}
  for i = 1, count do list[i] = make(i) end
  return #list
end

for name, size in pairs { buffer_sized = 60000, small = 100, medium = 3000, large = 200000, huge = 3000000 } do
  idioms[name .. "_temporaries"] = function(n)
    local text = ("x"):rep(size)
    return total_length(n * 300000000 // (size + 2000), function(i) return text .. i end)
  end
end

for name, size in pairs { short = 8, medium = 300, long = 600, longer = 5000 } do
  idioms["keep_" .. name] = function(n)
    local text = ("x"):rep(size)
    return kept(n * 20000000 // (size + 200), function(i) return text .. i end)
  end
end

function idioms.append_in_a_loop(n)
  local text
  for _ = 1, n do
    text = ""
    for i = 1, 15000 do text = text .. i .. "," end
  end
  return #text
end

function idioms.buffer(n)
  local parts = {}
  for i = 1, n * 150000 do parts[#parts + 1] = i % 2 == 0 and "word" or i end
  return #table.concat(parts, " ")
end

function idioms.one_huge(n) return #("0123456789"):rep(n * 2000000):upper() end
function idioms.substitute_in_huge(n) return #TEXT:rep(n * 150):gsub("fox", "wolf") end
function idioms.format_huge(n) return total_length(n * 100, function() return ("<%s>"):format(TEXT:rep(50)) end) end

function idioms.suffixes(n) return total_length(n * 60000, function(i) return TEXT:sub(i % 10000) end) end
function idioms.characters(n) return total_length(n * 400000, function(i) return TEXT:sub(i % 999, i % 999) end) end
function idioms.reverse(n) return total_length(n * 4000, function() return TEXT:reverse() end) end
function idioms.lower(n) return total_length(n * 4000, function() return TEXT:lower() end) end
function idioms.pad(n) return total_length(n * 200000, function(i) return (" "):rep(i % 60) end) end
function idioms.quote(n) return total_length(n * 600, function() return ("%q"):format(TEXT) end) end
function idioms.from_bytes(n) return total_length(n * 40000, function() return string.char(TEXT:byte(1, 60)) end) end
function idioms.format_integers(n) return total_length(n * 80000, function(i) return ("%5d %02x"):format(i, i) end) end
function idioms.format_floats(n) return total_length(n * 30000, function(i) return ("%.2f %g %e"):format(i / 7, i / 3, i) end) end
function idioms.format_exact_floats(n) return total_length(n * 50000, function(i) return ("%.17g"):format(i / 7) end) end
function idioms.floats_to_text(n) return total_length(n * 60000, function(i) return tostring(i / 7) end) end
function idioms.addresses(n) return kept(n * 60000, function() return tostring({}) end) end
function idioms.dates(n) return total_length(n * 30000, function(i) return os.date("!%Y-%m-%d %H:%M:%S", i * 1000) end) end
function idioms.trim(n) return total_length(n * 60000, function() return ("  some words here  "):match("^%s*(.-)%s*$") end) end
function idioms.escape(n) return total_length(n * 100, function() return (TEXT:gsub("%W", function(c) return ("%%%02X"):format(c:byte()) end)) end) end
function idioms.balanced(n) return total_length(n * 150000, function() return ("f(a, (b), c) + 1"):match("%b()") end) end
function idioms.pack(n) return total_length(n * 100000, function(i) return string.pack("<i4dz", i, i, "name") end) end

function idioms.patterns_used_once(n)
  return total_length(n * 40000, function(i) return ("key" .. i .. " = value"):match("^key" .. i .. "%s*=%s*([%w_]+)") end)
end

function idioms.sets_used_once(n)
  return total_length(n * 40000, function(i) return ("some words"):gsub("[^" .. i .. "%s]+", "x") end)
end

function idioms.split(n)
  local count = 0
  for _ = 1, n * 100 do
    for _ in TEXT:gmatch("[^%s,]+") do count = count + 1 end
  end
  return count
end

function idioms.find_plain(n)
  local count = 0
  for _ = 1, n * 200000 do count = count + TEXT:find("lazy", 1, true) end
  return count
end

function idioms.compare(n)
  local left, right, count = TEXT .. "a", TEXT .. "b", 0
  for _ = 1, n * 50000 do if left < right and left ~= right then count = count + 1 end end
  return count
end

function idioms.to_number(n)
  local sum = 0
  for _ = 1, n * 100000 do sum = sum + tonumber("12345.678") + tonumber("ff", 16) + "1" end
  return sum
end

function idioms.utf8(n)
  local text, sum = ("żółć and 日本語 "):rep(200), 0
  for _ = 1, n * 200 do
    for _, code in utf8.codes(text) do sum = sum + code end
    sum = sum + utf8.len(text)
  end
  return sum
end

function idioms.file_lines(n)
  local file <close> = io.tmpfile()
  for i = 1, n * 80000 do file:write("line ", i, " of ", 1.5, "\n") end
  file:seek("set")
  local count = 0
  for _ in file:lines() do count = count + 1 end
  return count
end

function idioms.file_whole(n)
  local file <close> = io.tmpfile()
  for _ = 1, n * 1000 do file:write(TEXT) end
  return total_length(3, function() return file:seek("set") and file:read("a") end)
end

function idioms.file_bytes(n)
  local file <close> = io.tmpfile()
  for _ = 1, n * 25 do file:write(TEXT) end
  file:seek("set")
  return total_length(n * 25 * #TEXT, function() return file:read(1) end)
end

return idioms
