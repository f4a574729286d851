// tests/daemon/clients.rs starts the daemon, and names it in the environment.

export const { TOOLBOOTH_URL: url, TOOLBOOTH_TOKEN: agentToken, OPERATOR_TOKEN: operatorToken, BOOTH_HOME: home } = process.env;

export async function post(token, path, body = {}, headers = {}) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { Authorization: `Bearer ${token}`, ...headers } };
  return (await fetch(url + path, options)).json();
}
