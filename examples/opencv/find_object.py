"""Outline a flat object in a scene, by a homography: python find_object.py OBJECT SCENE OUTPUT.png"""

import sys

import numpy as np

from tiepoint.compat import cv2

MIN_MATCHES = 10


def find_object(obj, scene):
    sift = cv2.SIFT_create()
    kp1, des1 = sift.detectAndCompute(obj, None)
    kp2, des2 = sift.detectAndCompute(scene, None)
    if des1 is None or des2 is None:
        return None

    matches = cv2.BFMatcher().knnMatch(des1, des2, k=2)
    good = [m for m, n in matches if m.distance < 0.7 * n.distance]
    if len(good) < MIN_MATCHES:
        return None

    src = np.float32([kp1[m.queryIdx].pt for m in good]).reshape(-1, 1, 2)
    dst = np.float32([kp2[m.trainIdx].pt for m in good]).reshape(-1, 1, 2)
    H, mask = cv2.findHomography(src, dst, cv2.RANSAC, 5.0)
    if H is None:
        return None

    h, w = obj.shape
    corners = np.float32([[0, 0], [w - 1, 0], [w - 1, h - 1], [0, h - 1]]).reshape(-1, 1, 2)
    return cv2.perspectiveTransform(corners, H), int(mask.sum())


if __name__ == "__main__":
    obj = cv2.imread(sys.argv[1], cv2.IMREAD_GRAYSCALE)
    scene = cv2.imread(sys.argv[2], cv2.IMREAD_GRAYSCALE)
    found = find_object(obj, scene)
    if found is None:
        sys.exit("The object is not in the scene")
    outline, inliers = found
    print(f"{inliers} inliers, corners at {np.int32(outline).reshape(4, 2).tolist()}")

    picture = cv2.cvtColor(scene, cv2.COLOR_GRAY2BGR)
    cv2.polylines(picture, [np.int32(outline)], True, (0, 255, 0), 3, cv2.LINE_AA)
    cv2.imwrite(sys.argv[3], picture)
