local c = require "exercise"

local metatable, thing = c.thing()
print(c.thing() == metatable, metatable.__name)
for kind in ("integer number string table any thing optional last own stack other"):gmatch "%a+" do
  print(kind, pcall(c.check, kind))
  for _, value in ipairs { 3, 2.5, "4", "x", false, {}, thing, io.stdout } do
    print(kind, pcall(function() c.check(kind, value) end))
  end
end
print(pcall(c.check))
print(pcall(function() c:check() end))
string.check = c.check
print(pcall(function() ("integer"):check "x" end))

metatable.__tostring = function() return "a thing" end
for _, value in ipairs { thing, 1.0, true, "text" } do c.metamethods(value) end

for _, rounds in ipairs { 0, 1, 40, 700 } do print(("%q %q %q %q"):format(c.build(rounds))) end
print(pcall(c.overflow))
c.references()
print(pcall(c.chunks))
c.results()
print(pcall(c.modules))
print(inner == package.loaded.inner, inner.first == inner.second, inner.second())

local stream = c.stream()
print(io.type(stream), stream:write("abc"):seek "set", stream:read "a", stream:close(), io.type(stream))
print(c.write_and_close(io.open("written", "w")))
print(io.open("written"):read "a")
print(c.write_and_close(io.stdout))

print(package.loadlib("./exercise.so", "absent"))
print(package.loadlib("./absent.so", "*"))
print(package.loadlib("./exercise.so", "*"))
print(package.loadlib("./exercise.so", "luaopen_exercise")().check == c.check)
print "done"
