-- Forward auth: another server is shown a request's headers, and says whether it may pass.
-- An error ends the action with no verdict, so the request gets a 503, and HAProxy logs the cause.
local longest_verdict = 1024 * 1024

-- Adds some values of a header. HAProxy drops one that does not fit, and says nothing, so they are counted.
local request_side = {get = "req_get_headers", add = "req_add_header"}
local response_side = {get = "res_get_headers", add = "res_add_header"}
local function add_headers(txn, side, name, values)
  if #values == 0 then return end
  local function count() return #values_of(txn.http[side.get](txn.http)[name]) end
  local wanted = count() + #values
  for _, value in ipairs(values) do
    txn.http[side.add](txn.http, name, value)
  end
  if count() < wanted then
    error("the header " .. name .. " does not fit in HAProxy's buffer: raise tune.maxrewrite and tune.bufsize", 0)
  end
end

-- Many servers read Remote_User as Remote-User, so every such spelling goes. Those in granted are a verifier's, and stay.
local function delete_vouched(txn, names, granted)
  local vouched = {}
  for name in names:gmatch("[^:]+") do
    vouched[name:gsub("%W", "-")] = not granted:find(":" .. name .. ":", 1, true)
  end
  for name in pairs(txn.http:req_get_headers()) do
    if vouched[name:gsub("%W", "-")] then txn.http:req_del_header(name) end
  end
end

local function relay(txn, answer)
  txn:set_priv(answer)
  txn:set_var("txn.lbctl_verdict", "relay")
end

-- Puts a request's own parts in the places that a URL keeps for them.
local function filled(txn, template)
  local uri = txn.sf:pathq()
  local scheme = txn.sf:req_hdr("x-forwarded-proto") == "https" and "https" or "http"
  local parts = {scheme = scheme, host = txn.sf:req_fhdr("host"), method = escape(txn.sf:method()), uri = uri, escaped_uri = escape(uri)}
  return (template:gsub("{([%a_]+)}", parts))
end

local function ask(txn, credentials, service, url)
  local headers = question(txn, credentials)
  local path = address(headers, service, url):gsub("%?.*{.*", function(query) return filled(txn, query) end)
  headers = fitted(headers, path)
  if not headers then
    relay(txn, {status = 431, headers = {}})
    error("forward_auth: a request has too many headers, or too large ones, to be shown to the login server", 0)
  end
  -- The backend's timeout comes first. See verifierTimeout.
  local call = {url = "http://127.0.0.1" .. path, dst = "unix@" .. verifier_socket, headers = headers, timeout = verifier_timeout + 1000}
  local answer = core.httpclient():get(call)
  local status = answer and answer.status or 0
  if status < 200 or status >= 500 then
    local hint = status == 502 and ", which is also that of an answer whose headers do not fit in HAProxy's buffer" or ""
    error("forward_auth: the login server gave no verdict, but the status " .. status .. hint, 0)
  end
  return answer
end

-- The cookies are kept as lines. Each has its header's name, so that they are no smaller than those headers. See forwardAuth.
local function take(txn, answer, copied)
  for name in copied:gmatch("[^:]+") do
    txn.http:req_del_header(name)
    add_headers(txn, request_side, name, values_of(answer.headers[name]))
  end
  local cookies = txn:get_var("txn.lbctl_cookies") or ""
  for _, cookie in ipairs(values_of(answer.headers["set-cookie"])) do
    cookies = cookies .. "set-cookie: " .. cookie .. "\n"
  end
  if #cookies > most_header_bytes then error("forward_auth: the login servers' cookies do not fit in HAProxy's buffer", 0) end
  if cookies ~= "" then txn:set_var("txn.lbctl_cookies", cookies) end
end

core.register_fetches("lbctl_renew_cookies", function(txn)
  local cookies = {}
  for cookie in txn:get_var("txn.lbctl_cookies"):gmatch("set%-cookie: ([^\n]*)\n") do
    cookies[#cookies + 1] = cookie
  end
  add_headers(txn, response_side, "set-cookie", cookies)
  return ""
end)

local function redirect(txn, answer, template)
  return {status = 302, headers = {["location"] = {[0] = filled(txn, template)}, ["set-cookie"] = answer.headers["set-cookie"]}}
end

core.register_action("lbctl_verify", {"http-req"}, function(txn)
  local verifiers, granted = txn:get_var("txn.lbctl_verifiers"), txn:get_var("txn.lbctl_granted") or ":"
  local credentials = verifiers ~= "-" and credentials_of(txn)
  delete_vouched(txn, txn:get_var("txn.lbctl_vouched"), granted)
  for service, url, copied, sign_in in verifiers:gmatch("([^,]*),([^,]*),([^,]*),([^;]*);") do
    delete_vouched(txn, copied, "")
    local answer = ask(txn, credentials, service, unescape(url))
    if answer.status >= 300 then
      return relay(txn, answer.status == 401 and sign_in ~= "" and redirect(txn, answer, unescape(sign_in)) or answer)
    end
    take(txn, answer, copied)
    granted = granted .. copied .. ":"
  end
  txn:set_var("txn.lbctl_granted", granted) -- for the route's own turn, if this one was the guard's
  txn:set_var("txn.lbctl_verdict", "passed")
end)

-- The HTTP client keeps all of a body, however long it is or takes. This filter of the private frontend cuts it off.
local Verdict = {id = "lbctl_verdict", flags = filter.FLT_CFG_FL_HTX}
Verdict.__index = Verdict

function Verdict:new() return setmetatable({left = longest_verdict, deadline = milliseconds() + verifier_timeout}, Verdict) end

function Verdict:http_headers(_, message)
  if message:is_resp() then filter.register_data_filter(self, message.channel) end
end

function Verdict:http_payload(_, message)
  self.left = self.left - message:input()
  if self.left < 0 or milliseconds() > self.deadline then
    error("forward_auth: the body of the login server's answer is too long or too slow, and is cut off", 0)
  end
end

core.register_filter("lbctl_verdict", Verdict, function(verdict) return verdict end)
