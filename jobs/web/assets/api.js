"use strict";
// The examples of the API page. Only the browser knows the server's address, as a proxy or a tunnel may lie between.

for (const example of document.querySelectorAll(".example")) {
  example.querySelector("[data-origin]").textContent = location.origin;
  example.querySelector("button").addEventListener("click", ({ target }) => {
    getSelection().selectAllChildren(example.querySelector("pre"));
    // A page that came over plain HTTP from another machine has no `navigator.clipboard`.
    if (document.execCommand("copy")) target.textContent = "Copied";
  });
}
