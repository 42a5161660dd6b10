// Requests that scripts make themselves.

/** @param {Window} frame */
function catchRequests(frame) {
  const asData = (/** @type {unknown} */ url) => intoArchive(url, "oe_");
  // The archive finds the page by the Referer, and rewritten bytes have another hash.
  const asRequest = (/** @type {unknown} */ input, /** @type {any} */ init) => {
    if (input instanceof frame.Request) return [input, init];
    const plain = init && Object.getPrototypeOf(init) === frame.Object.prototype;
    return [asData(input), plain ? { ...init, integrity: "", referrerPolicy: "" } : init];
  };
  wrapCall(frame, "Request", asRequest);
  wrapCall(frame, "fetch", asRequest);
  wrapCall(frame.XMLHttpRequest.prototype, "open", atPlace(1, asData));
  wrapCall(frame.Navigator.prototype, "sendBeacon", atPlace(0, asData));
  wrapCall(frame, "EventSource", atPlace(0, asData));
  wrapCall(frame, "Audio", atPlace(0, asData));
  wrapCall(frame, "FontFace", atPlace(1, (it) => (typeof it === "string" ? cssIntoArchive(it) : it)));
  for (const name of ["Worker", "SharedWorker"]) {
    wrapCall(frame, name, atPlace(0, (url) => intoArchive(url, "wkr_")));
  }
  // Frames that were on other origins are all on this one now.
  wrapCall(frame, "postMessage", atPlace(1, (origin) => (typeof origin === "string" ? "*" : origin)));
  // No content security policy covers these.
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection"]) delete frame[name];
  delete frame.Navigator.prototype.serviceWorker;
}
