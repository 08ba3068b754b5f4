// Calls to the server.

export const root = new URL(document.documentElement.dataset.root, location.href).pathname;

const PATIENCE_MS = 90_000;

export class Failure extends Error {
  constructor(status, message, problems = []) {
    super(message);
    Object.assign(this, { status, problems });
  }
}

/** The reply's JSON, or its text if it is something else. Throws a Failure that can be shown. */
export async function call(url, { method = "GET", body, headers = {} } = {}) {
  let response, content;
  try {
    response = await fetch(url, {
      method,
      body: body && JSON.stringify(body),
      headers: body ? { "Content-Type": "application/json", ...headers } : headers,
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const isJson = response.headers.get("Content-Type")?.includes("json") && response.status !== 204;
    content = await (isJson ? response.json() : response.text());
  } catch {
    throw new Failure(0, "The server does not answer.");
  }
  if (response.ok) return content;
  const message = content.message ?? `The server has answered ${response.status}.`;
  throw new Failure(response.status, message, content.problems);
}

export const api = (path, options) => call(`${root}api/v1/${path}`, options);
