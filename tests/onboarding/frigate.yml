# A configuration in the forms of several of Frigate's releases. The tests put their own servers' addresses in it.
mqtt:
  host: localhost
  port: 1
  topic_prefix: nvr
  user: frigate
  password: broker secret

environment_vars:
  FRIGATE_USER: admin

objects:
  filters:
    person:
      mask: 0,0,1,0,1,0.1

cameras:
  front_door:
    ffmpeg: &restreamed
      inputs:
        - path: http://{FRIGATE_USER}:{FRIGATE_CAMERA_PASSWORD}@CAMERA/main
          roles: [record]
        - path: "http://{FRIGATE_USER}:{FRIGATE_CAMERA_PASSWORD}@CAMERA/sub"
          roles:
            - detect
    motion:
      mask:
        clock:
          coordinates: "0.7,0,1,0,1,0.08,0.7,0.08"
    objects:
      mask:
        neighbour:
          friendly_name: Fenêtre
          coordinates: 0,0,0.3,0,0.3,1.02
        winter:
          enabled: false
          coordinates: 0,0,1,0,1,1
      filters:
        car:
          mask: 0,0.5,1,0.5,1,1
    zones:
      porch:
        coordinates: 0.5,0.4,0.9,0.5,0.8,1,0.4,0.9
      parking:
        coordinates: 0,0,1,0,1,1
        objects: car
  no:
    ffmpeg:
      inputs:
        - path: http://admin:p@ss/w%41rd@CAMERA/sub
          roles: [detect]
    objects:
      filters:
        person:
          mask:
            - 0,0,160,0,160,60
    zones:
      porch:
        coordinates:
          - 80,120
          - 320,120
          - 320,240
  spare:
    enabled: False
    ffmpeg: *restreamed
  test_clip:
    ffmpeg:
      inputs:
        - path: /media/frigate/clip.mp4
          roles: [detect]
    zones:
version: 0.18-0
