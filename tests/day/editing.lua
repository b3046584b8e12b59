-- Edits train.py as a user would, and writes what Neovim showed to seen.json.
local seen = {}
vim.cmd.edit("train.py")
local original = vim.api.nvim_buf_get_lines(0, 0, -1, true)
local published = 0
local client = vim.lsp.get_client_by_id(vim.lsp.start({
  name = "gradfix",
  cmd = { arg[1], "-m", "gradfix", "server" },
  root_dir = vim.fn.getcwd(),
  handlers = {
    ["textDocument/publishDiagnostics"] = function(...)
      vim.lsp.diagnostic.on_publish_diagnostics(...)
      published = published + 1
    end,
  },
}))

local function after(name, action)
  local before = published
  action()
  assert(vim.wait(30000, function() return published > before end), name)
  seen[name] = vim.tbl_map(function(d)
    return { code = d.code, line = d.lnum + 1, column = d.col, story = #d.user_data.lsp.relatedInformation }
  end, vim.diagnostic.get(0))
  seen[name .. " text"] = table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\n")
end

local function actions()
  local range = { start = { line = 0, character = 0 }, ["end"] = { line = 99, character = 0 } }
  local asked = { textDocument = { uri = vim.uri_from_bufnr(0) }, range = range, context = { diagnostics = {} } }
  return client:request_sync("textDocument/codeAction", asked, 30000, 0).result
end

local function choose(title)
  return function()
    local action = vim.iter(actions()):find(function(a) return a.title:find(title, 1, true) end)
    vim.lsp.util.apply_workspace_edit(assert(action, title).edit, client.offset_encoding)
  end
end

local function restore()
  vim.api.nvim_buf_set_lines(0, 0, -1, true, original)
end

after("opened", function() end)
seen.titles = vim.tbl_map(function(a) return a.title end, actions())
after("fixed", choose("Drop `retain_graph"))
after("restored", restore)
after("ignored", choose("Ignore direct-forward-call"))
vim.api.nvim_buf_set_lines(0, -1, -1, true, { "for x in (" })
seen["half typed"] = #actions()
after("finished", restore)
local before = published
after("burst", function()
  for number = 1, 20 do
    vim.api.nvim_buf_set_lines(0, -1, -1, true, { "# " .. number })
    require("vim.lsp._changetracking").flush(client, 0)
  end
  restore()
end)
actions()
seen["answers to a burst"] = published - before
after("all", choose("all safe fixes"))
after("saved", function() vim.cmd("write") end)
vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
client:stop()
