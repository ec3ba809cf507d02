"""Draw the epipolar lines of two views of a scene: python epipolar_lines.py LEFT RIGHT OUTPUT.png"""

import sys

import numpy as np

from tiepoint.compat import cv2


def epipolar_geometry(left, right):
    sift = cv2.SIFT.create()
    kp1, des1 = sift.detectAndCompute(left, None)
    kp2, des2 = sift.detectAndCompute(right, None)

    matcher = cv2.DescriptorMatcher_create(cv2.DescriptorMatcher_BRUTEFORCE)
    pts1, pts2 = [], []
    for m, n in matcher.knnMatch(des1, des2, 2):
        if m.distance < 0.8 * n.distance:
            pts1.append(kp1[m.queryIdx].pt)
            pts2.append(kp2[m.trainIdx].pt)
    pts1, pts2 = np.float32(pts1), np.float32(pts2)

    F, mask = cv2.findFundamentalMat(pts1, pts2, cv2.FM_LMEDS)
    return F, pts1[mask.ravel() == 1], pts2[mask.ravel() == 1]


def draw_lines(img, lines, pts):
    img = cv2.cvtColor(img, cv2.COLOR_GRAY2BGR)
    width = img.shape[1]
    colors = np.random.default_rng(0).integers(0, 256, (len(pts), 3)).tolist()
    for (a, b, c), (x, y), color in zip(lines.reshape(-1, 3), pts, colors, strict=True):
        cv2.line(img, (0, int(-c / b)), (width, int(-(c + a * width) / b)), color, 1)
        cv2.circle(img, (int(x), int(y)), 5, color, -1)
    return img


if __name__ == "__main__":
    left = cv2.imread(sys.argv[1], cv2.IMREAD_GRAYSCALE)
    right = cv2.imread(sys.argv[2], cv2.IMREAD_GRAYSCALE)
    F, pts1, pts2 = epipolar_geometry(left, right)
    print(f"{len(pts1)} inliers of\n{F}")

    step = len(pts1) // 20 + 1
    some1, some2 = pts1[::step], pts2[::step]
    lines1 = cv2.computeCorrespondEpilines(some2.reshape(-1, 1, 2), 2, F)
    lines2 = cv2.computeCorrespondEpilines(some1.reshape(-1, 1, 2), 1, F)
    cv2.imwrite(sys.argv[3], cv2.hconcat([draw_lines(left, lines1, some1), draw_lines(right, lines2, some2)]))
