local lfs = require "lfs"

print(lfs.mkdir "folder")
print(lfs.mkdir "folder")
for i = 1, 5 do
  local file = assert(io.open("folder/" .. i, "w"))
  print(lfs.lock(file, "w"), file:write(("x"):rep(i)) == file, lfs.unlock(file), file:close())
  print(pcall(lfs.lock, file, "w"))
end
print(lfs.touch("folder/1", 1000, 2000), lfs.attributes("folder/1", "modification"))
print(lfs.link("1", "folder/link", true), lfs.symlinkattributes("folder/link").mode)

local entries = {}
for name in lfs.dir "folder" do
  local attributes = lfs.attributes("folder/" .. name)
  if attributes.mode == "file" then entries[#entries + 1] = name .. ":" .. attributes.size end
end
table.sort(entries)
print(table.concat(entries, " "))
print(pcall(lfs.dir, "absent"))
print(lfs.attributes "absent")
print(lfs.chdir "folder", lfs.currentdir():match "[^/]*$")
print "done"
