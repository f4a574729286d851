# toolbooth beside Open WebUI and, with "--profile comfyui", ComfyUI. docs/running.md has the steps.
name: toolbooth

services:
  toolbooth:
    build: ..
    restart: unless-stopped
    # Calls under way get 20 s to finish.
    stop_grace_period: 45s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:7420:7420"]
    environment:
      TOOLBOOTH_COMFYUI_URL: http://comfyui:8188
    volumes:
      - ${WORKSPACE:?set WORKSPACE to a folder that user 1000 may write}:/workspace
      - toolbooth:/data

  # Under Settings > Admin > Integrations > Open Terminal, add http://toolbooth:7420/open-webui
  # with the key from: docker compose exec toolbooth toolbooth token create open-webui --pane
  open-webui:
    image: openwebui/open-webui
    restart: unless-stopped
    ports: ["127.0.0.1:3000:8080"]
    environment:
      ENABLE_FORWARD_USER_INFO_HEADERS: "true"
    volumes: ["open-webui:/app/backend/data"]

  # ComfyUI has no official image. Name one that listens on port 8188, and give it your GPU and models.
  comfyui:
    profiles: [comfyui]
    image: ${COMFYUI_IMAGE:-comfyui:local}
    restart: unless-stopped

volumes:
  toolbooth:
  open-webui:
