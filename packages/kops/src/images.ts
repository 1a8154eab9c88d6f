/** As containerd names it. ctr has no default registry or tag. */
export function fullImageName(image: string): string {
  const [first = "", ...rest] = image.split("/");
  const hasHost = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const path = hasHost ? rest.join("/") : image;
  const host = hasHost ? first : "docker.io";
  const name = `${host}/${host === "docker.io" && !path.includes("/") ? "library/" : ""}${path}`;
  // Beside a digest, a tag means nothing.
  return path.includes("@") ? name.replace(/:[^/:@]+@/, "@") : path.includes(":") ? name : `${name}:latest`;
}

/** Whether a registry's entry in a Docker config or in `matchImages` covers an image, as kubelet judges it. */
export function coversImage(entry: string, image: string): boolean {
  const [host = "", ...path] = entry
    .replace(/^https?:\/\//, "")
    .replace(/\/(v[12]\/?)?$/, "")
    .replace(/^index\.docker\.io/, "docker.io")
    .split("/");
  const [ownHost = "", ...ownPath] = fullImageName(image).split("/");
  const pattern = host.replace(/[^\w*]/g, "\\$&").replaceAll("*", "[^.]*");
  return new RegExp(`^${pattern}$`).test(ownHost) && ownPath.join("/").startsWith(path.join("/"));
}
