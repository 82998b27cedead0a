"use strict";

const LONGEST_SIDE = 1280;
const byId = (id) => document.getElementById(id);
let photo = null;
let latest = 0;

async function ask(path, body) {
  const key = byId("key").value.trim();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { method: body ? "POST" : "GET", body, headers });
  if (response.status === 401) {
    byId("key-label").hidden = false;
    throw new Error(key ? "This API key is wrong." : "Enter this service's API key.");
  }
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function tell(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
}

async function describeModel() {
  try {
    const model = await ask("v1/model");
    byId("model").textContent = `${model.name}: ${model.precision}, ${model.labels.length} classes, ${model.engine}`;
    byId("conf").value = byId("shown-conf").value = model.thresholds.conf;
    tell("");
    await detect(photo);
  } catch (error) {
    tell(error.message, true);
  }
}

async function detect(file) {
  if (!file) return;
  photo = file;
  const turn = ++latest;
  tell("Detecting...");
  try {
    const found = await ask(`v1/detect?conf=${byId("conf").value}`, file);
    // Most browsers cannot show HEIC, which the service reads.
    const bitmap = await createImageBitmap(file).catch(() => null);
    if (turn !== latest) return;
    draw(found, bitmap);
    list(found.detections);
    byId("result").hidden = false;
    const note = bitmap ? "" : " This browser cannot show the photo itself.";
    tell(`${found.detections.length} found in ${file.name} (${found.width} x ${found.height}).${note}`);
  } catch (error) {
    if (turn !== latest) return;
    byId("result").hidden = true;
    tell(error.message, true);
  }
}

function draw({ detections, width, height }, bitmap) {
  const canvas = byId("picture");
  const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
  canvas.width = Math.ceil(width * scale);
  canvas.height = Math.ceil(height * scale);
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#777";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  if (bitmap) pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  const line = Math.max(14, Math.max(canvas.width, canvas.height) / 45);
  pen.font = `${0.85 * line}px system-ui, sans-serif`;
  pen.lineWidth = line / 7;
  for (const { box, score, class_id, label } of [...detections].reverse()) {
    const [left, top, right, bottom] = box.map((value) => value * scale);
    const text = ` ${label} ${score.toFixed(2)} `;
    const textWidth = pen.measureText(text).width;
    const [x, y] = [Math.min(left, canvas.width - textWidth), Math.max(top - line, 0)];
    pen.strokeStyle = pen.fillStyle = `hsl(${(class_id * 137.5) % 360} 90% 65%)`;
    pen.strokeRect(left, top, right - left, bottom - top);
    pen.fillRect(x, y, textWidth, line);
    pen.fillStyle = "#000";
    pen.fillText(text, x, y + 0.8 * line);
  }
}

function list(detections) {
  byId("rows").replaceChildren();
  for (const { box, score, label } of detections) {
    const row = byId("rows").insertRow();
    for (const text of [label, score.toFixed(2), box.map(Math.round).join(", ")]) row.insertCell().textContent = text;
  }
}

byId("file").addEventListener("change", (event) => detect(event.target.files[0]));
byId("key").addEventListener("change", describeModel);
byId("conf").addEventListener("input", (event) => (byId("shown-conf").value = event.target.value));
byId("conf").addEventListener("change", () => detect(photo));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") detect(event.dataTransfer.files[0]);
  });
}
describeModel();
