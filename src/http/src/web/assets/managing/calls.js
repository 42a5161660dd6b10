// Calls to the API that need a role. The session's key goes with each, since its cookie alone only reads.

import { Refusal, unreachable } from "../api.js";
import { uploadKey } from "../session.js";

/**
 * @param {string} method
 * @param {string[]} route
 * @param {Record<string, unknown>} [parameters] Those that are null or empty are left out.
 * @param {unknown} [body]
 */
export async function send(method, route, parameters = {}, body = undefined) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const headers = { "warchain-upload-key": uploadKey() ?? "" };
  const url = `/api/v1/${route.map(encodeURIComponent).join("/")}?${query}`;
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) }).catch(unreachable);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  return response;
}

/**
 * As `send`, for one JSON answer.
 * @param {Parameters<typeof send>} request
 * @returns {Promise<any>}
 */
export async function call(...request) {
  return (await send(...request)).json().catch(unreachable);
}

/**
 * The lines of a listing.
 * @param {string[]} route
 * @param {Record<string, unknown>} [parameters]
 * @returns {Promise<any[]>}
 */
export async function rows(route, parameters) {
  const text = await (await send("GET", route, parameters)).text().catch(unreachable);
  const lines = text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
  if (lines.at(-1)?.error) throw new Refusal(500, lines.at(-1));
  return lines;
}
