// Calls to this node's API.

import { withQuery } from "./paths.js";

/** @typedef {Record<string, unknown>} Parameters */

const UNREACHABLE = "the archive cannot be reached, or broke off its answer";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {any} answer
   */
  constructor(status, answer) {
    super(answer?.error ?? answer?.reason ?? `the archive answered with status ${status}`);
    this.status = status;
    this.answer = answer;
  }
}

/**
 * @param {string | [string, string]} route A route, or one with the name that follows it.
 * @param {Parameters} [parameters]
 */
export function address(route, parameters) {
  return withQuery(`/api/v1/${[route].flat().map(encodeURIComponent).join("/")}`, parameters);
}

function unreachable() {
  throw new Error(UNREACHABLE);
}

/**
 * @param {string} url
 * @param {Blob} [body]
 */
async function send(url, body) {
  const response = await fetch(url, { method: body ? "POST" : "GET", body }).catch(unreachable);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  return response;
}

/**
 * One JSON answer. With a body, the call is a POST.
 * @param {string | [string, string]} route
 * @param {Parameters} [parameters]
 * @param {Blob} [body]
 */
export async function ask(route, parameters, body) {
  return (await send(address(route, parameters), body)).json().catch(unreachable);
}

/**
 * The rows of a listing, as they arrive.
 * @param {string | [string, string]} route
 */
export async function* rowsOf(route) {
  const reader = (await send(address(route))).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      const row = JSON.parse(line);
      if (row.error) throw new Error(row.error);
      yield row;
    }
  }
}

/** @param {string | [string, string]} route */
export async function list(route) {
  const rows = [];
  for await (const row of rowsOf(route)) rows.push(row);
  return rows;
}

/**
 * A verification, for which no is an answer and not a failure.
 * @type {typeof ask}
 */
export async function verify(route, parameters, body) {
  try {
    return await ask(route, parameters, body);
  } catch (error) {
    if (error.answer?.verified === false) return error.answer;
    throw error;
  }
}

/**
 * The answer, or null if the thing asked about is not here.
 * @type {typeof ask}
 */
export async function askIfHere(route, parameters) {
  try {
    return await ask(route, parameters);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/**
 * Puts a file. It takes XMLHttpRequest, as fetch does not tell how much was sent.
 * @param {File} file
 * @param {{collection: string?, token: string, signal: AbortSignal, onSent: (bytes: number) => void}} options
 */
export function put(file, { collection, token, signal, onSent }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address("put", { name: file.name, collection }));
    request.responseType = "json";
    request.setRequestHeader("authorization", `Bearer ${token}`);
    request.upload.onprogress = (event) => onSent(event.loaded);
    request.onload = () => {
      if (request.status === 200 && request.response) resolve(request.response);
      else reject(new Refusal(request.status, request.response));
    };
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onabort = () => reject(signal.reason);
    signal.onabort = () => request.abort();
    request.send(file);
  });
}
