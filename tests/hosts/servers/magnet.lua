-- lighttpd runs this for each request.

package.path = "@FOLDER@/?.lua"
local request = lighty.r
request.resp_body:set { require "app"(request.req_attr["uri.path"]) }
return 200
