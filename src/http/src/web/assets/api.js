// Calls to this node's API.

import { withQuery } from "./paths.js";

/** @typedef {Record<string, unknown>} Parameters */

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {any} answer
   * @param {string} [asked] The name in the route.
   */
  constructor(status, answer, asked) {
    super(answer?.error ?? answer?.reason ?? `the archive answered with status ${status}`);
    this.status = status;
    this.answer = answer;
    this.code = answer?.code;
    this.asked = asked;
  }
}

/**
 * @param {string | [string, string]} route A route, or one with the name that follows it.
 * @param {Parameters} [parameters]
 */
export function address(route, parameters) {
  return withQuery(`/api/v1/${[route].flat().map(encodeURIComponent).join("/")}`, parameters);
}

function outOfReach() {
  return new Refusal(0, { error: "the archive cannot be reached", code: "unreachable" });
}

/** @returns {never} */
export function unreachable() {
  throw outOfReach();
}

/**
 * @param {string | [string, string]} route
 * @param {Parameters} [parameters]
 * @param {Blob} [body]
 */
async function send(route, parameters, body) {
  const url = address(route, parameters);
  const response = await fetch(url, { method: body ? "POST" : "GET", body }).catch(unreachable);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null), [route].flat()[1]);
  return response;
}

/**
 * One JSON answer. With a body, the call is a POST.
 * @param {string | [string, string]} route
 * @param {Parameters} [parameters]
 * @param {Blob} [body]
 */
export async function ask(route, parameters, body) {
  return (await send(route, parameters, body)).json().catch(unreachable);
}

/**
 * The rows of a listing, as they arrive.
 * @param {string | [string, string]} route
 */
export async function* rowsOf(route, parameters = {}) {
  const reader = (await send(route, parameters)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      const row = JSON.parse(line);
      if (row.error) throw new Refusal(500, row);
      yield row;
    }
  }
}

/** @param {string | [string, string]} route */
export async function list(route, parameters = {}) {
  const rows = [];
  for await (const row of rowsOf(route, parameters)) rows.push(row);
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
 * @param {{collection: string?, key: string, signal: AbortSignal, onSent: (bytes: number) => void}} options
 */
export function put(file, { collection, key, signal, onSent }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address("put", { name: file.name, collection }));
    request.responseType = "json";
    request.setRequestHeader("warchain-upload-key", key);
    request.upload.onprogress = (event) => onSent(event.loaded);
    request.onload = () => {
      if (request.status === 200 && request.response) resolve(request.response);
      else reject(new Refusal(request.status, request.response));
    };
    request.onerror = () => reject(outOfReach());
    request.onabort = () => reject(signal.reason);
    signal.onabort = () => request.abort();
    request.send(file);
  });
}
