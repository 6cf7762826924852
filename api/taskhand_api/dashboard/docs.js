// The page at /docs. It names the server by its own address, so that "try it" works behind a prefix.

const schema = await (await fetch("openapi.json")).json();
SwaggerUIBundle({
  domNode: document.querySelector("main"),
  spec: { ...schema, servers: [{ url: new URL(".", location).href.slice(0, -1) }] },
  deepLinking: true,
  tryItOutEnabled: true,
});
